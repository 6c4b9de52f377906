"""Lets a package import each of its public names on first use."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def importer(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for the package. `homes` maps each name to the submodule that has it."""

    def imported(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return imported
