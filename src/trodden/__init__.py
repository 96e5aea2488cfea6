"""Exact frequent patterns in GPS points, clicks, spatial instances and ranges."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trodden.core.errors import UsageError
    from trodden.daemon.library import Answer, mine

__version__ = "0.1.0"
__all__ = ["Answer", "UsageError", "mine"]


def __getattr__(name: str) -> Any:
    # Lazy, so that the command line starts without NumPy and Arrow.
    if name in __all__:
        return getattr(import_module("trodden.daemon.library"), name)
    raise AttributeError(f"module 'trodden' has no attribute {name!r}")
