"""Training of an allocation policy on the log of any autoscaler."""

from dataclasses import replace
from typing import TYPE_CHECKING

from sparsa import Catalogue, Learner, PolicyFile, Trace, discover, fit
from sparsa_allocation.core.flowchart import DEFAULT_LEARNER, FLOWCHART
from sparsa_allocation.inputs.fleet import Fleet
from sparsa_allocation.learning.experience import build_traces
from sparsa_allocation.learning.reward_table import RewardFunction

if TYPE_CHECKING:
    from pandas import DataFrame


def train(
    fleet: Fleet,
    log: "DataFrame",
    *,
    reward: str | RewardFunction = FLOWCHART.reward,
    learner: str = DEFAULT_LEARNER,
    catalogue: Catalogue | None = None,
) -> PolicyFile:
    """Train an allocation policy on the log of any autoscaler.

    Parameters
    ----------
    fleet : Fleet
        The applications and their SLA parameters.
    log : pandas.DataFrame
        The readings, in the format that `read_log` returns.
    reward : str or callable, default "sla"
        A registered name, `module:function`, `file.py:function`, or a function of one interval's
        measures.
    learner : str, default "hybrid"
        The name of a learner: "hybrid", "forecast", "sarsa" or one from a plugin.
    catalogue : Catalogue, optional
        The components in which names are looked up. The default is all installed plugins.

    Returns
    -------
    PolicyFile
        The policy, which can be saved or passed to `Allocator`.

    Raises
    ------
    ValueError
        If no application has enough rows in `log`.
    """
    return train_on_traces(
        build_traces(fleet, log), reward=reward, learner=learner, catalogue=catalogue
    )


def train_on_traces(
    traces: list[Trace],
    *,
    reward: str | RewardFunction = FLOWCHART.reward,
    learner: str = DEFAULT_LEARNER,
    catalogue: Catalogue | None = None,
) -> PolicyFile:
    """Train a policy on `traces`. The other parameters are those of `train`."""
    if not traces:
        raise ValueError("The log has no two consecutive readings of any application in the fleet.")
    flowchart = replace(FLOWCHART, reward=reward, learner=learner)
    catalogue = discover() if catalogue is None else catalogue
    return fit(traces, flowchart, catalogue if ":" in learner else filter_learners(catalogue))


def filter_learners(catalogue: Catalogue) -> Catalogue:
    """Return `catalogue` without the framework's learners, which need episodes that terminate."""

    def is_usable(learner: Learner) -> bool:
        if learner.flowcharts:
            return FLOWCHART.name in learner.flowcharts
        return learner.distribution != "sparsa"

    filtered = Catalogue(c for c in catalogue if not isinstance(c, Learner) or is_usable(c))
    filtered.hidden |= catalogue.hidden
    return filtered
