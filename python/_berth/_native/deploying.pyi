from os import PathLike

def deploy(
    plan: bytes | str | PathLike[str], options: str, drain: str | None, out: str | PathLike[str]
) -> str: ...
