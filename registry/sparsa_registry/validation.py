"""Validation of component records. One malformed record would break every menu with it."""

import re
from collections.abc import Collection, Iterator, Mapping

from sparsa_registry.records import Action, Component, Feature, Flowchart, Learner, Stage

NAME_PATTERN = re.compile(r"[\w.-]+")
"""Matches the names that route text can contain."""


def find_validation_errors(component: Component) -> Iterator[str]:
    """Yield one clause for each invalid field of `component`, without importing its target."""
    if not is_valid_name(component.name):
        yield "its name must be letters, digits, '_', '.' or '-'"
    if not is_valid_name(component.version):
        yield "its version must be text such as '1' or '2.1'"
    if not isinstance(component.summary, str):
        yield "its summary must be text"
    target = getattr(component, "target", len)
    if not (callable(target) or isinstance(target, str)):
        yield "its target must be a function, or 'module:name'"
    tuple_fields = ["requires"]
    if isinstance(component, Action):
        tuple_fields += ["needs", "unless", "provides"]
        if not isinstance(component.stage, str):
            yield "its stage must be a name"
        yield from find_grid_errors(component.grid)
    elif isinstance(component, Feature):
        tuple_fields += ["stages", "columns"]
    elif isinstance(component, Flowchart):
        tuple_fields += ["roles"]
        yield from find_stage_errors(component)
    elif isinstance(component, Learner):
        tuple_fields += ["flowcharts"]
    for name in tuple_fields:
        value = getattr(component, name)
        if not (is_collection(value) and all(isinstance(item, str) for item in value)):
            yield f"its {name} must be a tuple of names, such as ('one',)"


def is_valid_name(value: object) -> bool:
    return isinstance(value, str) and bool(NAME_PATTERN.fullmatch(value))


def is_collection(value: object) -> bool:
    """Return whether `value` is a collection other than a string. A generator is not one."""
    return isinstance(value, Collection) and not isinstance(value, str)


def find_grid_errors(grid: object) -> Iterator[str]:
    if not isinstance(grid, Mapping):
        yield "its grid must map each parameter to its values"
        return
    for name, values in grid.items():
        if not (isinstance(name, str) and name.isidentifier()):
            yield f"its grid names {name!r}, which cannot be a parameter"
        elif not (is_collection(values) and len(values)):
            yield f"its grid must give {name} a tuple of one or more values"
        elif not all(is_valid_name(v) or type(v) in (int, float, bool) for v in values):
            yield f"its grid must give {name} plain numbers or single words"
        elif len(set(values)) < len(values):
            yield f"its grid repeats a value of {name}"


def find_stage_errors(flowchart: Flowchart) -> Iterator[str]:
    stages = flowchart.stages
    if not (is_collection(stages) and stages and all(isinstance(stage, Stage) for stage in stages)):
        yield "its stages must be a tuple of one or more Stage records"
        return
    referenced_names = {*flowchart.start, *(name for stage in stages for name in stage.then)}
    for name in sorted(referenced_names - {stage.name for stage in stages}):
        yield f"it leads to {name!r}, which is not one of its stages"
