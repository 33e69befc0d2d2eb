"""The samples on which `sparsa plugins check` runs allocation policies and rewards."""

from collections.abc import Iterator

from sparsa import Catalogue, Contract, Flowchart, Option
from sparsa_allocation.core.application import Application
from sparsa_allocation.core.flowchart import SERVERS_ACTION
from sparsa_allocation.inputs.fleet import App, Fleet

FLEET = Fleet(
    interval=60,
    pool=8,
    apps={"shop": App(latency_target=0.25, penalty=80, startup=120, capacity=20)},
)
HEALTHY_READING = {
    "rate": 30.0,
    "latency": 0.1,
    "unserved": 0.0,
    "ready": 3,
    "pending": 0,
    "customers": 60,
}
SAMPLE_READINGS = (
    HEALTHY_READING,
    HEALTHY_READING
    | {"rate": 58.0, "latency": 2.0, "unserved": 0.3, "pending": 2, "customers": 240},
    HEALTHY_READING | {"rate": 0.5, "latency": 0.05, "customers": 1},
)


def build_application(reading: dict[str, float], interval_count: int) -> Application:
    """Return an application that has observed `reading` for `interval_count` intervals."""
    application = Application(FLEET, "shop")
    for index in range(interval_count):
        application.observe(reading | {"time": FLEET.interval * index})
    return application


def generate_episodes(flowchart: Flowchart) -> Iterator[Application]:
    """Return healthy, overloaded and nearly idle applications, with and without a history."""
    return (build_application(reading, count) for reading in SAMPLE_READINGS for count in (1, 20))


def check_action(option: Option, catalogue: Catalogue) -> Iterator[str]:
    """Yield a contract violation for any action other than the built-in one."""
    if option.action.name != SERVERS_ACTION.name:
        yield "an allocator offers only server counts, so it would never select this action"


CONTRACT = Contract(
    generate_episodes,
    [build_application(reading, 1).measures() for reading in SAMPLE_READINGS],
    check_action,
)
