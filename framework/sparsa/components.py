"""The framework's own components, registered like any plugin's."""

from collections.abc import Iterator

from sparsa_registry import Command, Component, Learner, Reward, hookimpl


@hookimpl
def sparsa_components() -> Iterator[Component]:
    for name, summary in {
        "time": "Minus the seconds of each step",
        "penalised-time": "Minus the seconds of each step, less a penalty for each failure",
        "memory": "Minus the GiB that each step adds, and 1 for a failure",
        "blend": "A weighted sum of time, memory and failures",
    }.items():
        yield Reward(
            name,
            target=f"sparsa.learning.rewards:compute_{name.replace('-', '_')}_reward",
            summary=summary,
        )
    yield Learner(
        "selected-features",
        target="sparsa.learning.selection:fit",
        restore="sparsa.learning.q_policy:QPolicy",
        summary="Fitted Q on the features that matter, with a report of which do",
    )
    for name, coding in ("tile-coding", "tiles"), ("kanerva", "prototypes"):
        yield Learner(
            name,
            target=f"sparsa.learning.temporal_difference:fit_with_{coding}",
            restore="sparsa.learning.temporal_difference:CodedPolicy",
            summary=f"Online temporal differences with eligibility traces, over {coding}",
        )
    yield Learner(
        "forest",
        target="sparsa.learning.forest:fit",
        restore="sparsa.learning.forest:ForestPolicy",
        summary="The best whole route on the most similar instances. It needs exhaustive runs",
    )
    yield Learner(
        "fitted-q",
        target="sparsa.learning.fitted_q:fit",
        restore="sparsa.learning.q_policy:QPolicy",
        refit="sparsa.learning.fitted_q:fit",
        summary="Backs up measured returns into an ensemble of small networks",
    )
    yield Command("train", target="sparsa.cli.train:train", summary="Learn a policy from examples.")
    for name, summary in {
        "evaluate": "Compare a policy with every route of its flowchart.",
        "experiment": "Rerun Kuefler and Chen's protocol.",
    }.items():
        yield Command(name, target=f"sparsa.cli.evaluate:{name}", summary=summary)
    for name, summary in {
        "plugins": "List, write and check plugins.",
        "policies": "Store policies by name, and select the default.",
        "flowchart": "Draw a flowchart with the installed actions.",
    }.items():
        yield Command(name, target=f"sparsa.cli.{name}:{name}", summary=summary)
