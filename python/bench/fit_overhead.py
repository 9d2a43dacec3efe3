"""`berth fit-overhead`."""

from collections.abc import Sequence

from . import _run


def main(argv: Sequence[str] | None = None) -> None:
    _run("fit-overhead", argv)


if __name__ == "__main__":
    main()
