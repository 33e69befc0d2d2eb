"""Diagrams of a flowchart with its installed actions."""

import re
import textwrap
from collections import Counter

from sparsa.core.action_space import ActionSpace
from sparsa_registry import Stage

LINE_WIDTH = 88


def list_action_labels(action_space: ActionSpace, stage: str) -> list[str]:
    """Return the actions of `stage`, each with its option count if that exceeds one."""
    counts = Counter(o.action.name for o in action_space.options if o.action.stage == stage)
    return [name if count == 1 else f"{name}[{count}]" for name, count in counts.items()]


def is_terminal_stage(stage: Stage) -> bool:
    return set(stage.then) <= {stage.name}


def format_text(action_space: ActionSpace) -> str:
    flowchart = action_space.flowchart
    lines = [": ".join(filter(None, [flowchart.name, flowchart.summary])), ""]
    lines += [f"start → {' | '.join(action_space.get_next_stages(()))}"]
    for stage in flowchart.stages:
        successors = [*stage.then, "end"] if is_terminal_stage(stage) else stage.then
        lines += ["", f"{stage.name} → {' | '.join(successors)}"]
        actions = (
            ", ".join(list_action_labels(action_space, stage.name)) or "no action is installed"
        )
        lines += [
            f"    {line}" for line in textwrap.wrap(actions, LINE_WIDTH, break_on_hyphens=False)
        ]
    if flowchart.last_resorts:
        lines += ["", f"after {flowchart.failures} failures → last resorts"]
        lines += [f"    {route}" for route in flowchart.last_resorts]
    return "\n".join(lines)


def format_mermaid(action_space: ActionSpace) -> str:
    nodes = {name: f"s{k}" for k, name in enumerate(action_space.stages)}
    lines = ['begin(["start"])', 'finish(["end"])']
    for name, node in nodes.items():
        actions = textwrap.wrap(", ".join(list_action_labels(action_space, name)), LINE_WIDTH // 2)
        label = "<br>".join([f"<b>{escape_mermaid(name)}</b>", *map(escape_mermaid, actions)])
        lines += [f'{node}["{label}"]']
    lines += [f"begin --> {nodes[name]}" for name in action_space.get_next_stages(())]
    for name, stage in action_space.stages.items():
        lines += [f"{nodes[name]} --> {nodes[successor]}" for successor in stage.then]
        if is_terminal_stage(stage):
            lines += [f"{nodes[name]} --> finish"]
        if stage.give_up:
            lines += [f'{nodes[name]} -. "{escape_mermaid(stage.give_up)}" .-> begin']
    return "\n".join(["flowchart TD", *(f"    {line}" for line in lines)])


def escape_mermaid(text: str) -> str:
    """Replace special characters in `text` by entity codes, so that none is read as markup."""
    return re.sub(r"[^\w ,.-]", lambda match: f"#{ord(match[0])};", text)
