"""Lookup of an allocation policy by name or file."""

import os
from pathlib import Path

from sparsa import Catalogue, Policy, PolicyFile, Scorer, load_policy
from sparsa_allocation.core.flowchart import FLOWCHART
from sparsa_allocation.learning.records import LEARNERS


def find_policy(
    policy: Scorer | PolicyFile | str | os.PathLike[str], catalogue: Catalogue
) -> Scorer:
    """Load `policy`, or raise ValueError if it names a learner or is for another flowchart."""
    # Exclude the policies of other flowcharts, so that errors do not suggest them.
    allocation_catalogue = Catalogue(
        component
        for component in catalogue
        if not isinstance(component, Policy) or component.flowchart == FLOWCHART.name
    )
    allocation_catalogue.hidden |= catalogue.hidden
    names = [record.name for record in allocation_catalogue.every(Policy)]
    is_learner = isinstance(policy, str) and policy in LEARNERS and policy not in names
    if is_learner and not Path(str(policy)).is_file():
        raise ValueError(
            f"{policy} is a learner, so it needs a log. Run `sparsa allocation train FLEET LOG "
            f"--learner {policy} -o p.npz`, and give p.npz as the policy."
        )
    scorer = load_policy(policy, allocation_catalogue)
    if scorer.flowchart != FLOWCHART.name:
        raise ValueError(f"That policy is for {scorer.flowchart}, and not for allocation.")
    return scorer
