"""Names that a package offers without importing them until they are used."""

from collections.abc import Callable
from importlib import import_module


def lazy_attributes(package: str, **modules: str) -> Callable[[str], object]:
    """Return a `__getattr__` for `package` that takes each name from its relative module."""

    def load(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(modules[name], package), name)

    return load
