"""Resolution of component references: a registered name, `module:name` or `file.py:name`."""

import ast
import inspect
import runpy
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sparsa.core.routes import STEP_PATTERN
from sparsa_registry import Catalogue, Flowchart, Learner, Reward, resolve
from sparsa_registry.validation import find_validation_errors


def load_user_object(text: str) -> Any:
    """Load `module:name` or `file.py:name`, with the working directory on the module path."""
    source, _, name = text.rpartition(":")
    sys.path.append(working_directory := str(Path.cwd()))
    try:
        return runpy.run_path(source)[name] if source.endswith(".py") else resolve(text)
    except (ImportError, AttributeError, KeyError, SyntaxError) as error:
        raise ValueError(f"Cannot load {text}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(working_directory)


def resolve_flowchart(text: str | Flowchart, catalogue: Catalogue) -> Flowchart:
    """Return the flowchart for a registered name, or for a reference to a record or a factory."""
    if isinstance(text, Flowchart):
        return text
    if ":" not in text:
        return catalogue.get(Flowchart, text)
    user_object = load_user_object(text)
    flowchart = user_object() if callable(user_object) else user_object
    if not isinstance(flowchart, Flowchart):
        raise ValueError(f"{text} is not a Flowchart.")
    if message := next(find_validation_errors(flowchart), None):
        raise ValueError(f"The flowchart {text} is malformed: {message}.")
    return flowchart


def resolve_reward(
    reward: str | Callable[..., float], catalogue: Catalogue
) -> Callable[..., float]:
    """Return the function for a code reference, or for a name such as `blend(gibibytes=2)`."""
    if not isinstance(reward, str):
        return reward
    if ":" in reward:
        return load_user_object(reward)
    match = STEP_PATTERN.fullmatch(reward)
    function = resolve(catalogue.get(Reward, match[1] if match else reward).target)
    try:
        pairs = [
            setting.split("=") for setting in ((match and match[2]) or "").split(",") if setting
        ]
        settings = {name.strip(): float(ast.literal_eval(value.strip())) for name, value in pairs}
        inspect.signature(function).bind({}, **settings)
    except (ValueError, TypeError, SyntaxError) as error:
        setting_names = ", ".join(list(inspect.signature(function).parameters)[1:]) or "none"
        raise ValueError(
            f"Cannot read the reward {reward}. Its settings are: {setting_names}."
        ) from error
    return partial(function, **settings) if settings else function


def get_reward_label(flowchart: Flowchart) -> str:
    """Return the name of the reward of `flowchart`, as a policy's provenance records it."""
    return getattr(flowchart.reward, "__name__", str(flowchart.reward))


def resolve_learner(reference: str | None, flowchart_name: str, catalogue: Catalogue) -> Learner:
    """Return the learner for a registered name or a code reference, to train `flowchart_name`.

    A user's function must return a `fitted-q` model, so that its policy loads without that code.
    """
    if reference is None:
        raise ValueError(
            f"The flowchart {flowchart_name} has no learner. "
            "Set Flowchart.learner, or pass --learner or learner=."
        )
    if ":" in reference:
        target = load_user_object(reference)
        return replace(catalogue.get(Learner, "fitted-q"), target=target, refit=None)
    learner = catalogue.get(Learner, reference)
    if learner.flowcharts and flowchart_name not in learner.flowcharts:
        raise ValueError(
            f"The learner {reference} supports only {', '.join(learner.flowcharts)}, "
            f"and not the flowchart {flowchart_name}."
        )
    return learner


def get_flowchart_for_role(role: str, catalogue: Catalogue) -> Flowchart:
    """Return the first flowchart of `catalogue` that has `role` in its `roles`."""
    for flowchart in catalogue.every(Flowchart):
        if role in flowchart.roles:
            return flowchart
    raise ValueError(f"No flowchart has the role {role!r}. Name the flowchart explicitly.")
