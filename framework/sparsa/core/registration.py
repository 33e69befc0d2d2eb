"""Registration of components in the current process, without packaging."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from sparsa_registry import Action, Component, Flowchart, Reward, discover
from sparsa_registry.records import Value
from sparsa_registry.validation import find_validation_errors

F = TypeVar("F", bound=Callable[..., Any])


def register(component: Component) -> None:
    """Add a component to this process's catalogue.

    Parameters
    ----------
    component : Component
        The record. It replaces an earlier registration of its name, so a notebook cell can be
        rerun.
    """
    if isinstance(component, Flowchart) and not any(find_validation_errors(component)):
        for text in (text for stage in component.stages for text in stage.only):
            discover().get(Action, text.partition("(")[0])  # A misspelt name would empty a menu.
    discover().put(component)


def action(
    stage: str,
    *,
    grid: Mapping[str, Iterable[Value]] | None = None,
    needs: tuple[str, ...] = (),
    provides: tuple[str, ...] = (),
) -> Callable[[F], F]:
    """Create a decorator that registers a function as an `Action`, under the function's name.

    Parameters
    ----------
    stage : str
        The name of the stage.
    grid : Mapping[str, Iterable[Value]] | None
        The values of each keyword parameter.
    needs : tuple[str, ...]
        The facts that must hold for the action to apply.
    provides : tuple[str, ...]
        The properties of the action's result, such as "exact".

    Returns
    -------
    Callable[[F], F]
        The decorator, which returns the function unchanged.
    """
    stages = [
        flowchart_stage.name
        for flowchart in discover().every(Flowchart)
        for flowchart_stage in flowchart.stages
    ]
    if stage not in stages:
        stage_names = ", ".join(dict.fromkeys(stages))
        raise ValueError(
            f"No flowchart has the stage {stage!r}. Give @action one of: {stage_names}."
        )

    def decorate(function: F) -> F:
        name, summary = function.__name__, get_summary(function)
        register(
            Action(
                name,
                stage=stage,
                target=function,
                grid=grid or {},
                needs=needs,
                provides=provides,
                summary=summary,
            )
        )
        return function

    return decorate


def reward[F: Callable[..., Any]](function: F) -> F:
    """Register a function as a `Reward` under its name. Use this as a decorator.

    Parameters
    ----------
    function : F
        A function that maps the measures of one step to its reward.

    Returns
    -------
    F
        The function, unchanged.
    """
    register(Reward(function.__name__, target=function, summary=get_summary(function)))
    return function


def get_summary(function: Callable[..., Any]) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0]
