"""The digest that makes a kernel's cache entry depend on the source of its callees."""

import sys
import zlib
from functools import cache
from pathlib import Path
from types import ModuleType


@cache
def compute_digest(module_name: str, *dependencies: str) -> str:
    """Hash the source and constants of a module, its kernels' callees and `dependencies`."""
    package, names, parts = module_name.partition(".")[0] + ".", [module_name, *dependencies], []
    for name in names:
        members = vars(sys.modules[name]) if name in sys.modules else {}
        if (path := Path(members.get("__file__") or "")).is_file():
            parts.append(path.read_bytes())
        for value in list(members.values()):
            if isinstance(value, int | float):
                parts.append(repr(value).encode())
            elif isinstance(value, ModuleType) and value.__name__.startswith(package):
                names += {value.__name__}.difference(names)
            elif type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
                names += {value.__module__}.difference(names)
    return f"{zlib.crc32(b''.join(parts)):08x}"
