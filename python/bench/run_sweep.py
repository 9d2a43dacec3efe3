"""The deprecated name of `bench.sounding`."""

import warnings

from .sounding import load_jsonl, main, save_jsonl

__all__ = ["load_jsonl", "main", "save_jsonl"]

warnings.warn("bench.run_sweep is deprecated; use bench.sounding", DeprecationWarning, stacklevel=1)

if __name__ == "__main__":
    main()
