import pytest

from sparsa_registry.suggestions import suggest_name


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("gmers", {}, "Did you mean 'gmres'?"),
        ("gmers", {"format_name": str}, "Did you mean gmres?"),
        ("x", {}, "Choose from: cg, gmres."),
        ("x", {"max_listed": 1}, "Choose from: cg, …"),
        ("x", {"fallback": "See the list."}, "See the list."),
    ],
)
def test_suggestion_names_close_match_or_alternatives(name, options, expected):
    assert suggest_name(name, ["cg", "gmres"], **options) == expected
