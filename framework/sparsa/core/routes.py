"""Routes as text, such as `equilibrate > rcm > ilu0 > gmres(restart=50)`."""

import re
from collections.abc import Iterable

from sparsa.core.action_space import ActionSpace, Option, list_options
from sparsa_registry import Action
from sparsa_registry.records import Value

STEP_PATTERN = re.compile(r"\s*([\w.-]+)\s*(?:\(([^()]*)\))?\s*")


def format_route(action_space: ActionSpace, taken: Iterable[Option]) -> str:
    """Return the route text of `taken`, without default actions and stages that can abort."""
    steps = [(option, action_space.stages[option.action.stage]) for option in taken]
    return " > ".join(
        option.text for option, stage in steps if not stage.give_up and option.text != stage.default
    )


def parse_route(action_space: ActionSpace, text: str) -> tuple[Option, ...]:
    """Return the options that `text` names. It may omit stages and parameters."""
    steps = tuple(parse_step(action_space, part) for part in text.split(">"))
    taken: tuple[Option, ...] = ()
    for step in steps:
        if step.action.stage not in find_reachable_stages(action_space, taken):
            order = " > ".join(
                name for name, stage in action_space.stages.items() if not stage.give_up
            )
            raise ValueError(
                f"{step.action.name} is out of place in the route {text!r}. The order is: {order}."
            )
        taken += (step,)
    return steps


def find_reachable_stages(action_space: ActionSpace, taken: tuple[Option, ...]) -> set[str]:
    """Return the stages that a route can name after the options `taken`."""
    pending, reachable_stages = list(action_space.get_next_stages(taken)), set()
    while pending:
        stage = action_space.stages[pending.pop()]
        visits = sum(option.action.stage == stage.name for option in taken)
        if stage.name not in reachable_stages and not stage.give_up and visits != stage.visits:
            reachable_stages.add(stage.name)
            pending += stage.then
    return reachable_stages


def parse_step(action_space: ActionSpace, text: str) -> Option:
    """Return the option for one step. An omitted parameter takes its first grid value."""
    match = STEP_PATTERN.fullmatch(text)
    if not match:
        raise ValueError(
            f"Cannot read the step {text.strip()!r}. Write NAME or NAME(KEY=VALUE, ...), "
            "with > between steps."
        )
    action = action_space.catalogue.get(Action, match[1])
    parameters = dict(list_options(action)[0].parameters)
    for setting in filter(str.strip, (match[2] or "").split(",")):
        name, _, value = (part.strip() for part in setting.partition("="))
        if name not in parameters:
            parameter_names = ", ".join(parameters) or "none"
            raise ValueError(f"{action.name} has no parameter {name!r}. It has: {parameter_names}.")
        parameters[name] = parse_value(action, name, value.strip("'\""))
    grid_options = (
        o for o in action_space.options if o.action is action and o.parameters == parameters
    )
    return next(grid_options, Option(action, parameters))


def parse_value(action: Action, name: str, text: str) -> Value:
    """Parse the value `text` of the parameter `name`.

    A string must be in the grid. A number need not be, but must be an integer if the grid's are.
    """
    grid = list(action.grid[name])
    for value in grid:
        if str(value) == text:
            return value
    if any(isinstance(value, str) for value in grid):
        expected = "one of " + ", ".join(map(str, grid))
    else:
        is_integer = all(isinstance(value, int) for value in grid)
        expected = "a whole number" if is_integer else "a number"
        try:
            return int(text) if is_integer else float(text)
        except ValueError:
            pass
    raise ValueError(f"{action.name}: {name} is {text!r}, but must be {expected}.")
