"""The allocation flowchart, with its action and its features."""

from sparsa import Action, Feature, Flowchart, Stage
from sparsa_allocation.inputs.columns import CURRENT_COLUMNS, HISTORY_COLUMNS

DEFAULT_POLICY = "headroom"
"""The policy that is used if none is given. It needs no training."""
STAGE = "allocate"
DEFAULT_LEARNER = "hybrid"
FLOWCHART = Flowchart(
    "allocation",
    stages=(Stage(STAGE),),
    reward="sla",
    learner=DEFAULT_LEARNER,
    backup="sarsa",
    discount=0.5,
    contract="sparsa_allocation.checking:CONTRACT",
    template="sparsa_allocation:template",
    summary="Each application requests a server count in each interval",
)
SERVERS_ACTION = Action(
    "servers",
    stage=STAGE,
    target="sparsa_allocation.core.application:Application.request",
    grid={"count": range(9)},
    summary="Request this many servers; an allocator extends the grid to its pool size",
)
CURRENT_FEATURE = Feature(
    "present",
    stages=(STAGE,),
    target="sparsa_allocation.core.application:Application.get_current_features",
    columns=CURRENT_COLUMNS,
    summary="An application's SLA parameters, latest reading and smoothed estimates",
)
HISTORY_FEATURE = Feature(
    "history",
    stages=(STAGE,),
    target="sparsa_allocation.core.application:Application.get_history_features",
    columns=HISTORY_COLUMNS,
    summary="An application's recent rates, loads and latencies",
)
