"""`sparsa policies`."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from sparsa.cli.output import json_option, print_json, print_table
from sparsa.core.policies import find_policy, get_known_options, load_policy
from sparsa.core.resolution import get_flowchart_for_role
from sparsa_registry import Action, Flowchart, Policy, discover, store
from sparsa_registry.policy_file import PolicyFile


@click.group()
def policies() -> None:
    """Store policies by name, and select the default."""


@policies.command("list")
@json_option
def list_policies(as_json: bool) -> None:
    """List the stored policies and the installed ones. A star marks the default."""
    entries = [
        (name, "stored", *describe_stored_policy(name)) for name in store.list_policy_names()
    ]
    entries += [(p.name, p.distribution, p.flowchart, p.summary) for p in discover().every(Policy)]
    headings, default = ["name", "source", "flowchart", "summary"], store.default_policy()
    if as_json:
        rows = [dict(zip(headings, entry, strict=True)) for entry in entries]
        print_json(
            {"default": default, "folder": str(store.get_policy_directory()), "policies": rows}
        )
        return
    print_table(
        ["", *headings], (("*" if entry[0] == default else "", *entry) for entry in entries)
    )
    click.echo(f"Stored policies are in {store.get_policy_directory()}.")
    print_override_notice()


def describe_stored_policy(name: str) -> tuple[str, str]:
    """Return the flowchart and a summary of `name`. An unreadable file gives its error instead."""
    try:
        file = PolicyFile.load(store.get_policy_path(name))
    except (ValueError, OSError) as error:
        return "", str(error)
    details = [file.provenance.get(key, "?") for key in ("reward", "instances", "date")]
    return file.flowchart, "Trained for {} on {} examples, {}".format(*details)


@policies.command()
@click.argument("policy", required=False)
@json_option
def show(policy: str | None, as_json: bool) -> None:
    """Show the provenance of a policy. POLICY is a name or a file, or else the default."""
    catalogue, policy = discover(), policy or store.default_policy()
    source = find_policy(policy, catalogue)
    details: dict[str, Any] = {"policy": policy, "flowchart": source.flowchart}
    if isinstance(source, PolicyFile):
        details |= {"learner": source.learner, **source.provenance}
    if known_actions := {get_action_key(key) for key in get_known_options(source) or ()}:
        actions = {f"{a.name}@{a.major}": a.stage for a in catalogue.every(Action)}
        stages = {actions[name] for name in known_actions & actions.keys()}
        default_actions = {stage.default for f in catalogue.every(Flowchart) for stage in f.stages}
        known_actions |= {name for name in actions if name.partition("@")[0] in default_actions}
        details["uninstalled"] = sorted(known_actions - actions.keys())
        details["untrained"] = [
            name for name, stage in actions.items() if stage in stages and name not in known_actions
        ]
    if as_json:
        print_json(details)
    else:
        print_table(
            ["policy", policy], format_rows({k: v for k, v in details.items() if k != "policy"})
        )


def get_action_key(key: str) -> str:
    """Return the option key `key` without parameters: `name@1` for `name(size=50)@1`."""
    text, _, major = key.rpartition("@")
    return f"{text.partition('(')[0]}@{major}"


def format_rows(details: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    for name, value in details.items():
        if isinstance(value, dict):
            value = [
                f"{k} {v:.3g}" if isinstance(v, float) else f"{k} {v}" for k, v in value.items()
            ]
        if value != []:
            yield name, ", ".join(map(str, value)) if isinstance(value, list) else value


@policies.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("name", required=False)
@click.option("--replace", is_flag=True, help="Overwrite a stored policy of that name.")
def add(file: Path, name: str | None, replace: bool) -> None:
    """Store a copy of FILE under NAME, by default the file's own."""
    name = name or file.stem
    load_policy(file)
    if name == "none" or any(policy.name == name for policy in discover().every(Policy)):
        raise ValueError(f"The name {name!r} is taken by sparsa or a plugin. Give another NAME.")
    if name in store.list_policy_names() and not replace:
        raise ValueError(f"A policy is stored as {name!r} already. Add --replace, or another NAME.")
    store.add_policy(name, file)
    click.echo(f"Stored {file} as {name}.")


@policies.command()
@click.argument("name")
def use(name: str) -> None:
    """Make a stored or installed policy the default. `default` goes back to the shipped one."""
    catalogue = discover()
    if name not in [
        *store.list_policy_names(),
        *(policy.name for policy in catalogue.every(Policy)),
    ]:
        raise ValueError(f"No policy is named {name!r}. Store a file with `sparsa policies add`.")
    flowchart = catalogue.get(Flowchart, load_policy(name).flowchart)
    default_flowchart = get_flowchart_for_role("default", catalogue)
    if not {stage.name for stage in flowchart.stages} & {
        stage.name for stage in default_flowchart.stages
    }:
        raise ValueError(
            f"{name} is for {flowchart.name}, and the default is for {default_flowchart.name}. "
            "Give its name where you need it."
        )
    store.select_policy(name)
    click.echo(f"The default policy is now {name}.")
    print_override_notice()


@policies.command()
@click.argument("name")
def remove(name: str) -> None:
    """Delete a stored policy."""
    was_default = name == store.get_selected_name()
    store.remove_policy(name)
    notice = " The shipped policy is the default again." if was_default else ""
    click.echo(f"Removed {name}.{notice}")


def print_override_notice() -> None:
    if override := os.environ.get("SPARSA_POLICY"):
        click.echo(f"While SPARSA_POLICY is set, the default is {override}.")
