"""Lazy references to code, so that registering a component imports nothing."""

import pkgutil
import sys
from collections.abc import Callable, Mapping
from typing import Any

Target = str | Callable[..., Any]


def resolve(target: Target) -> Any:
    """Import the object that a target refers to.

    Parameters
    ----------
    target : Target
        A reference of the form "module:attr", or a callable.

    Returns
    -------
    Any
        The referenced object, or `target` itself if it is a callable.
    """
    return pkgutil.resolve_name(target) if isinstance(target, str) else target


def lazy_exports(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """Create a module-level `__getattr__` that imports each name on first use.

    Loading a plugin's entry point imports its package, so that import must be fast.

    Parameters
    ----------
    package : str
        The package's `__name__`.
    modules : Mapping[str, str]
        Maps each exported name to its submodule, relative to `package`.

    Returns
    -------
    Callable[[str], Any]
        The function to assign to `__getattr__`.
    """

    def import_attribute(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = resolve(f"{package}.{modules[name]}:{name}")
        setattr(sys.modules[package], name, value)
        return value

    return import_attribute
