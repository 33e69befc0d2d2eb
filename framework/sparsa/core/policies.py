"""The policy interface, and the loading of policies by name or path."""

import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from sparsa.core.action_space import Menu
from sparsa_registry import Catalogue, Learner, Policy, discover, resolve, store
from sparsa_registry.policy_file import PolicyFile
from sparsa_registry.suggestions import suggest_name

FloatArray = NDArray[np.float64]


class Scorer(Protocol):
    """A policy that scores options: a learned Q function, a model or a fixed rule."""

    @property
    def flowchart(self) -> str:
        """The name of the flowchart that the policy is for."""

    def bind(self, menu: Menu) -> Callable[[FloatArray], FloatArray]:
        """Specialise the policy for one menu.

        The agent calls this once for each menu and caches the result, so precompute here.

        Parameters
        ----------
        menu : Menu
            The valid options and the feature columns.

        Returns
        -------
        Callable[[FloatArray], FloatArray]
            A function that maps the feature values to one score for each option. Higher is better.
        """


@dataclass(frozen=True)
class UntrainedPolicy:
    """A policy that selects the first option of a menu's last stage, or a random one."""

    flowchart: str
    random: bool = False

    def bind(self, menu: Menu) -> Callable[[FloatArray], FloatArray]:
        seed = zlib.crc32(repr([option.key for option in menu.taken]).encode())
        rng = np.random.default_rng(seed)
        is_last_stage = [option.action.stage == menu.stages[-1] for option in menu.options]
        scores, noise_scale = np.where(is_last_stage, 1.0, 0.0), 1.0 if self.random else 0.0
        return lambda features: scores + noise_scale * rng.random(len(scores))


PolicyLike = Scorer | PolicyFile | str | os.PathLike[str]


def load_policy(policy: PolicyLike, catalogue: Catalogue | None = None) -> Scorer:
    """Load a policy for use by an `Agent`.

    Parameters
    ----------
    policy : PolicyLike
        A registered or stored name, the path of a policy file, a `PolicyFile`, or a `Scorer`.
    catalogue : Catalogue | None
        The source of registered policies and learners. By default, `discover()`.

    Returns
    -------
    Scorer
        The policy.

    Raises
    ------
    ValueError
        If the policy does not exist, or its file is damaged.
    """
    catalogue = discover() if catalogue is None else catalogue
    source = find_policy(policy, catalogue)
    if not isinstance(source, PolicyFile):
        return source
    restore = resolve(catalogue.get(Learner, source.learner).restore)
    try:
        return restore(source)
    except KeyError as error:
        name = "The policy" if policy is source else policy
        raise ValueError(f"{name} is damaged: it lacks {error}. Copy or train it again.") from error


def find_policy(policy: PolicyLike, catalogue: Catalogue) -> PolicyFile | Scorer:
    """Return the policy file that `policy` refers to, or its scorer if it has no file."""
    if isinstance(policy, str):
        policy = resolve_policy_name(policy, catalogue)
    if isinstance(policy, str | os.PathLike):
        if not Path(policy).is_file():
            raise ValueError(f"There is no policy file {policy}.")
        return PolicyFile.load(policy)
    return policy


def resolve_policy_name(text: str, catalogue: Catalogue) -> PolicyLike:
    """Resolve `text` as a registered name, or else a file, or else a stored name."""
    names = [record.name for record in (*catalogue, *catalogue.hidden) if type(record) is Policy]
    if text in names:
        return resolve(catalogue.get(Policy, text).target)()
    if Path(text).is_file() or text != Path(text).stem:
        return text
    if text in store.list_policy_names():
        return store.get_policy_path(text)
    valid_names = names + store.list_policy_names()
    hint = suggest_name(text, valid_names, fallback="See `sparsa policies list`.")
    raise ValueError(f"There is no policy named {text!r}. {hint}")


def get_known_options(policy: PolicyFile | Scorer) -> list[str] | None:
    """Return the keys of the options that `policy` was trained on, if it records them."""
    if not (isinstance(policy, PolicyFile) and "options" in policy.model):
        return None
    return policy.model["options"] + policy.model.get("also_rans", [])
