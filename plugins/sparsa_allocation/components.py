"""The components that the allocation plugin registers."""

from collections.abc import Iterator

from sparsa import (
    Command,
    Component,
    Learner,
    Policy,
    Reward,
    hookimpl,
)
from sparsa_allocation.core.flowchart import (
    CURRENT_FEATURE,
    FLOWCHART,
    HISTORY_FEATURE,
    SERVERS_ACTION,
)
from sparsa_allocation.learning.records import LEARNERS

POLICIES = {
    "random": ("rules:build_random", "A random feasible server count"),
    "static": ("rules:build_static", "Keeps the current server count"),
    "hpa": ("rules:build_hpa", "Kubernetes' autoscaling rule, on the request rate"),
    "knative": ("rules:build_knative", "Knative's stable and panic windows, on the request rate"),
    "queueing": ("queueing:build_open_model", "Parallel M/M/1 queues, with smoothed estimates"),
    "headroom": ("headroom:build_headroom", "M/M/1 queues, with headroom for demand variation"),
    "qmodel1": ("queueing:build_qmodel1", "A closed network, with unsmoothed estimates"),
    "qmodel2": ("queueing:build_qmodel2", "A closed network, smoothed, with discounted rewards"),
    "qmodel3": ("queueing:build_open_model", "The open model, applied to closed-loop traffic"),
    "qmodel4": ("queueing:build_qmodel4", "A closed network, with smoothed estimates"),
}
"""The factory function and the summary of each built-in policy, by name."""


@hookimpl
def sparsa_components() -> Iterator[Component]:
    """Yield the records of the plugin. Their targets are imported on first use."""
    yield FLOWCHART
    yield SERVERS_ACTION
    yield CURRENT_FEATURE
    yield HISTORY_FEATURE
    yield Reward(
        "sla",
        target="sparsa_allocation.models.rewards:compute_sla_reward",
        summary="The negative cost of servers, latency above the target and unserved requests",
    )
    for name, (target, summary) in POLICIES.items():
        target = f"sparsa_allocation.policies.{target}"
        yield Policy(name, flowchart=FLOWCHART.name, target=target, summary=summary)
    for name, (module, function, summary) in LEARNERS.items():
        module = f"sparsa_allocation.learning.{module}"
        yield Learner(
            name,
            target=f"{module}:{function}",
            restore=f"{module}:restore_policy",
            summary=summary,
            flowcharts=(FLOWCHART.name,),
        )
    yield Command(
        "allocation",
        target="sparsa_allocation.cli:allocation",
        summary="Share a pool of servers among applications.",
    )
