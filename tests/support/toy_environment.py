"""A toy problem whose best route is known.

Driving costs the distance. Flying costs 1, and needs a ticket that costs 9. Swimming fails.
"""

from pathlib import Path

import numpy as np

from sparsa import (
    Action,
    Agent,
    Catalogue,
    Failure,
    Feature,
    Flowchart,
    Instance,
    Learner,
    Loaded,
    Reward,
    Stage,
    discover,
    load_policy,
    train,
)

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "framework/fixtures"
LEARNER_NAMES = "fitted-q", "selected-features", "forest", "tile-coding", "kanerva"
FLOWCHART = Flowchart(
    "journey",
    stages=(Stage("prepare", then=("travel",), default="nothing"), Stage("travel")),
    reward="money",
    learner="fitted-q",
    failures=2,
    last_resorts=("drive",),
)


class Journey:
    def __init__(self, distance):
        self.distance = distance
        self.restart()

    def restart(self):
        self.facts, self.cost = frozenset(), 0

    def act(self, option):
        self.cost = 0
        self.cost = option.function(self)
        return option.action.stage == "travel"

    def measures(self):
        return {"money": self.cost}


def buy_ticket(journey):
    journey.facts = frozenset(["ticket"])
    return 9


def raise_failure(journey):
    raise Failure("too far")


COMPONENTS = [
    FLOWCHART,
    Feature(
        "map",
        stages=("prepare", "travel"),
        columns=("distance",),
        target=lambda journey: [np.log(journey.distance)],
    ),
    *(discover().get(Learner, name) for name in LEARNER_NAMES),
    Reward("money", target=lambda measures: -measures["money"]),
    Action("nothing", stage="prepare", target=lambda journey: 0),
    Action("buy", stage="prepare", target=buy_ticket),
    Action("swim", stage="travel", target=raise_failure),
    Action("drive", stage="travel", target=lambda journey: journey.distance),
    Action("fly", stage="travel", target=lambda journey: 1, needs=("ticket",)),
]


def create_instance(distance):
    return Instance(f"to {distance}", distance, lambda: Loaded(1.0, lambda _: Journey(distance)))


def create_agent(policy, components=COMPONENTS):
    catalogue = Catalogue(components)
    return Agent(load_policy(policy, catalogue), catalogue)


def get_first_route(policy, distance, components=COMPONENTS):
    return create_agent(policy, components).run(Journey(distance))[0].route


def compute_scores(policy):
    """Return the scores of both menus, with and without a ticket, at three distances."""
    start = create_agent(policy).start(frozenset())
    no_ticket, ticket = start.menu.options
    junctions = (
        start,
        start.after(no_ticket, frozenset()),
        start.after(ticket, frozenset(["ticket"])),
    )
    return [
        score
        for distance in (1.5, 10, 70)
        for junction in junctions
        for score in junction.score(junction.observe(Journey(distance))).tolist()
    ]


def train_on_distances(distances, output, components=COMPONENTS, **options):
    options = {"hold_out": 0, "flowchart": FLOWCHART, "catalogue": Catalogue(components)} | options
    return train([*map(create_instance, distances)], output, progress=False, **options)


# Rail costs 4 plus a third of the distance, so it is the best route for distances from 6 to 18.
RAIL = Action("rail", stage="travel", target=lambda journey: 4 + journey.distance / 3)
TOLL = Feature(
    "toll",
    stages=("prepare", "travel"),
    columns=("toll",),
    target=lambda journey: [journey.distance % 2],
)
