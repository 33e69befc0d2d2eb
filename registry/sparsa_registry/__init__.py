"""The component records, their discovery and catalogue, and policy files."""

from sparsa_registry.catalogue import Catalogue
from sparsa_registry.discovery import discover, hookimpl
from sparsa_registry.records import (
    Action,
    Command,
    Component,
    Feature,
    Flowchart,
    Learner,
    Policy,
    Reward,
    Stage,
)
from sparsa_registry.targets import lazy_exports, resolve

__all__ = [
    "Action",
    "Catalogue",
    "Command",
    "Component",
    "Feature",
    "Flowchart",
    "Learner",
    "Policy",
    "Reward",
    "Stage",
    "discover",
    "hookimpl",
    "lazy_exports",
    "resolve",
]
