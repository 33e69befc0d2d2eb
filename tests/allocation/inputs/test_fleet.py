import pytest

from sparsa_allocation import read_fleet


def test_read_fleet_parses_durations_and_applies_defaults(fleet):
    assert fleet.get_sla_parameters("shop") == {
        "interval": 60,
        "server_cost": 1,
        "latency_target": 0.25,
        "penalty": 80,
        "outage_penalty": 400,
        "startup": 180,
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pool = 60", "pool = 2", "pool is 2, but the min_servers add up to 3"),
        ("pool = 60", "pool = 6.5", "pool is 6.5"),
        ("pool = 60", "pool = true", "pool is True"),
        ("pool = 60", "", "pool is missing"),
        ("pool = 60", "pool = ", "line 2"),
        ("min_servers = 2", "min_servers = 2\nmax_servers = 1", "apps.shop.max_servers is 1"),
        ("penalty = 80", "penalty = nan", "apps.shop.penalty is nan"),
        ('"3m"', '"3 months"', "apps.shop.startup is '3 months'"),
        ("startup = 120", "start_up = 120", "apps.search.start_up .* Did you mean startup"),
        ("startup = 120", "server_cost = 2", "apps.search.server_cost .* above the first"),
        ("startup = 120", "startup = 1e12", "apps.search.startup .* limit is 10,000 intervals"),
        ("penalty = 80", "penalty = 1e308", "apps.shop.penalty .* up to 1e"),
        ("pool = 60", "pool = 1000000000000", "limit is 100000"),
        ("pool = 60", "pool = " + "[" * 5000, "not valid TOML"),
        ("apps.shop", r'apps."a\nb"', "no control characters"),
    ],
)
def test_read_fleet_rejects_invalid_file_and_names_key(
    old, new, message, fleet_directory, tmp_path
):
    (tmp_path / "fleet.toml").write_text(
        (fleet_directory / "fleet.toml").read_text().replace(old, new)
    )
    with pytest.raises(ValueError, match=message):
        read_fleet(tmp_path / "fleet.toml")
