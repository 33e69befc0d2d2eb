"""The agent for a policy, which is built once and cached."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from sparsa import (
    Agent,
    Catalogue,
    PolicyFile,
    Scorer,
    default_policy,
    discover,
    load_policy,
)

PolicyChoice = Scorer | PolicyFile | str | os.PathLike[str] | None


def get_agent(policy: Any, catalogue: Catalogue | None) -> Agent:
    if policy is None:
        return build_agent(None, catalogue, None)
    if isinstance(policy, str | os.PathLike) and os.path.isfile(policy):
        # Training may replace the file while this process runs.
        stat = os.stat(policy)
        return build_agent(
            os.fspath(policy), catalogue, (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        )
    if type(policy).__hash__ is None:
        return build_agent.__wrapped__(policy, catalogue, None)
    return build_agent(policy, catalogue, None)


@lru_cache(16)
def build_agent(policy: PolicyChoice, catalogue: Catalogue | None, file_signature: object) -> Agent:
    catalogue = discover() if catalogue is None else catalogue
    catalogue.listeners.add(build_agent.cache_clear)
    scorer = load_default_policy(catalogue) if policy is None else load_policy(policy, catalogue)
    agent = Agent(scorer, catalogue)
    if "iterate" not in agent.action_space.stages:
        raise ValueError(f"policy is for {agent.flowchart.name}, not for linear systems.")
    return agent


def load_default_policy(catalogue: Catalogue) -> Scorer:
    name = default_policy()
    try:
        return load_policy(name, catalogue)
    except ValueError as error:
        if name == "default":
            raise
        remedy = "unset SPARSA_POLICY or run `sparsa policies use default`"
        raise ValueError(f"{error} It is your default policy: to go back, {remedy}.") from error


def get_default_policy_path() -> Path:
    return Path(__file__).parents[1] / "policies" / "default.npz"


def get_paper_policy_path() -> Path:
    return get_default_policy_path().with_stem("kuefler-chen")
