import copy

from sparsa import Agent, Remedy, load_policy
from sparsa_linear.core.flowcharts import LINEAR
from sparsa_linear.training.instances import list_instances


def test_copied_environment_gets_deadline_of_latest_begin():
    loaded, agent = (
        list_instances("small:1", LINEAR, False)[0].load(),
        Agent(load_policy("default")),
    )
    expired, route = loaded.begin(0), agent.parse_route("amd > supernodal > refine")
    assert agent.walk(copy.copy(expired), route).failure.remedy is Remedy.STOP
    loaded.begin(1000)
    assert agent.walk(copy.copy(expired), route).failure is None
