"""Discovery, on real distributions laid out as an installer would leave them."""

import sys

import pytest

from sparsa_registry import Action, Catalogue, Reward, discover

PLUGIN_TEMPLATE = """
from sparsa import Action, hookimpl
@hookimpl
def {hook}():
    yield {record}
"""
VALID_RECORD = 'Action("mine", stage="precondition", target="nowhere:nothing")'


def format_plugin_with_field(field):
    return PLUGIN_TEMPLATE.format(hook="sparsa_components", record=f"{VALID_RECORD[:-1]}, {field})")


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def install_plugin(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        info = tmp_path / f"{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[sparsa]\n{name} = {name}\n")

    yield install_plugin
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.mark.parametrize(
    ("source", "expected_cause"),
    [
        ("import no_such_module", "no_such_module"),
        ("raise SystemExit(3)", "SystemExit"),
        (PLUGIN_TEMPLATE.format(hook="sparsa_components", record="1 / 0"), "ZeroDivisionError"),
        (PLUGIN_TEMPLATE.format(hook="sparsa_componets", record=VALID_RECORD), "sparsa_componets"),
        (PLUGIN_TEMPLATE.format(hook="sparsa_components", record="42"), "not a component"),
        (
            PLUGIN_TEMPLATE.format(
                hook="sparsa_components", record=VALID_RECORD.replace("mine", "cg")
            ),
            "already",
        ),
        (format_plugin_with_field("grid={'a': 5}"), "one or more values"),
        (format_plugin_with_field("grid={'a': ()}"), "one or more values"),
        (format_plugin_with_field("grid={'a': iter([1])}"), "one or more values"),
        (format_plugin_with_field("grid={'a': ('x > y',)}"), "single words"),
        (format_plugin_with_field("grid={'a': (1, 1)}"), "repeats"),
        (format_plugin_with_field("grid=[1]"), "must map"),
        (format_plugin_with_field("needs='symmetric'"), "tuple of names"),
        (format_plugin_with_field("provides='exact'"), "tuple of names"),
        (format_plugin_with_field("version=2"), "version must be text"),
        (
            PLUGIN_TEMPLATE.format(
                hook="sparsa_components", record=VALID_RECORD.replace("mine", "a b")
            ),
            "its name",
        ),
        ("def sparsa_components(): yield", "@hookimpl"),
    ],
)
def test_discovery_reports_and_isolates_broken_plugin(install_plugin, source, expected_cause):
    install_plugin("a_broken", source)
    install_plugin("b_good", PLUGIN_TEMPLATE.format(hook="sparsa_components", record=VALID_RECORD))
    catalogue = discover.__wrapped__()
    (load_error,) = catalogue.load_errors
    assert load_error.distribution == "a_broken"
    assert expected_cause in load_error.cause
    assert catalogue.get(Action, "mine").distribution == "b_good"
    assert catalogue.get(Action, "cg").distribution == "sparsa"


def test_catalogue_hides_components_with_reason(monkeypatch):
    monkeypatch.setenv("SPARSA_DISABLE", "second, unknown")
    catalogue = Catalogue(
        [
            Reward("first", target=len, requires=("no_such_module",)),
            Reward("second", target=len),
            Reward("third", target=len, requires=("json",)),
        ]
    )
    assert [reward.name for reward in catalogue] == ["third"]
    with pytest.raises(ValueError, match="needs no_such_module"):
        catalogue.get(Reward, "first")
    with pytest.raises(ValueError, match="SPARSA_DISABLE"):
        catalogue.get(Reward, "second")
