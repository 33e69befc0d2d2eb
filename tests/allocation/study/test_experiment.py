import pytest

from sparsa_allocation.study.experiment import Case, run_trial


@pytest.mark.parametrize("case", [Case("open", 0, "random"), Case("closed", 4.5, "qmodel1")])
def test_sarsa_improves_on_initial_policy(case):
    initial, hybrid = run_trial(case, interval_count=600, seed=0)
    assert hybrid > initial
