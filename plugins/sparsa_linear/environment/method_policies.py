"""Fixed policies that choose a Krylov method where a learned one has nothing to observe."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sparsa import Agent, Menu, load_policy
from sparsa_linear.core.flowcharts import KRYLOV_METHOD, MATRIX_FREE
from sparsa_linear.kernels.csr import FloatArray

SHORT_RECURRENCES_FIRST = "cg", "bicgstab", "minres", "gmres"
FEWEST_STEPS_FIRST = "cg", "gmres", "bicgstab"


@dataclass(frozen=True)
class MethodPreference:
    """Scores the methods that apply by their position in `names`."""

    flowchart: str
    names: tuple[str, ...]

    def bind(self, menu: Menu) -> Callable[[FloatArray], FloatArray]:
        scores = np.array([-self.names.index(option.action.name) for option in menu.options], float)
        return lambda features: scores


def build_matrix_free_policy() -> MethodPreference:
    return MethodPreference(MATRIX_FREE.name, SHORT_RECURRENCES_FIRST)


def build_short_recurrence_policy() -> MethodPreference:
    return MethodPreference(KRYLOV_METHOD.name, SHORT_RECURRENCES_FIRST)


def build_fewest_steps_policy() -> MethodPreference:
    return MethodPreference(KRYLOV_METHOD.name, FEWEST_STEPS_FIRST)


@lru_cache(32)
def rank_methods(agent: Agent, policy_name: str, is_symmetric: bool) -> list[str]:
    """Return the methods in the catalogue of `agent`, in the order of the named policy.

    `is_symmetric` says whether both A and M suit CG.
    """
    catalogue = agent.action_space.catalogue
    facts = frozenset(["maybe_indefinite", "symmetric"] if is_symmetric else ["maybe_indefinite"])
    node = Agent(load_policy(policy_name, catalogue), catalogue).start(facts)
    scores = node.score(np.zeros(len(node.menu.columns)))
    return [node.menu.options[index].text for index in np.argsort(-scores)]
