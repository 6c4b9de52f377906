"""Public names that a package offers on behalf of others."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(package: str, **homes: list[str]) -> Callable[[str], Any]:
    """A module's `__getattr__`, which imports each name on first use from the part of airwaytree that lists it."""

    def find(name: str) -> Any:
        for home, names in homes.items():
            if name in names:
                return getattr(import_module(f"airwaytree.{home}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
