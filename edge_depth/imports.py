"""Imports a library without one of its optional dependencies."""

import sys
from importlib import import_module
from typing import Any


def import_without(name: str, hidden: str) -> Any:
    """Meanwhile the module `hidden` cannot be imported, even if it has been before."""
    before = sys.modules.get(hidden)
    sys.modules[hidden] = None  # type: ignore[assignment]
    try:
        return import_module(name)
    finally:
        sys.modules.pop(hidden, None)
        if before:
            sys.modules[hidden] = before
