"""The framework's versioned keys for the allocation action and features."""

from functools import lru_cache

from sparsa import Feature, Menu, Option
from sparsa_allocation.core.flowchart import SERVERS_ACTION, STAGE


@lru_cache(1024)
def get_option_key(count: int) -> str:
    """Return the key of the option that requests `count` servers."""
    return Option(SERVERS_ACTION, {"count": count}).key


def list_column_keys(feature: Feature) -> tuple[str, ...]:
    """Return the key of each column of `feature`, as menus and recorded steps list them."""
    return Menu((STAGE,), (), (feature,), (), frozenset()).columns
