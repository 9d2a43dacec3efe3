"""Plan, estimate and calibrate the serving of language models."""

from ._native import __version__

__all__ = ["__version__"]
