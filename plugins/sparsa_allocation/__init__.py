"""Allocation of a shared pool of servers among web applications."""

from typing import TYPE_CHECKING

from sparsa import lazy_exports

if TYPE_CHECKING:
    from sparsa_allocation.control.allocator import Allocator, Decision
    from sparsa_allocation.core.observation import Situation, Valuer
    from sparsa_allocation.inputs.fleet import App, Fleet, read_fleet
    from sparsa_allocation.inputs.log import read_log
    from sparsa_allocation.learning.training import train

__all__ = [
    "Allocator",
    "App",
    "Decision",
    "Fleet",
    "Situation",
    "Valuer",
    "read_fleet",
    "read_log",
    "train",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Allocator": "control.allocator",
        "Decision": "control.allocator",
        "App": "inputs.fleet",
        "Fleet": "inputs.fleet",
        "read_fleet": "inputs.fleet",
        "read_log": "inputs.log",
        "Situation": "core.observation",
        "Valuer": "core.observation",
        "train": "learning.training",
    },
)
