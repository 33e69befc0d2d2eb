"""One reinforcement-learning agent for any flowchart of plugins."""

from typing import TYPE_CHECKING

from sparsa.core.environment import Episode, Failure, Remedy
from sparsa.core.registration import action, register, reward
from sparsa.runtime.forking import fork_lock, register_fork_handlers
from sparsa_registry import (
    Action,
    Catalogue,
    Command,
    Component,
    Feature,
    Flowchart,
    Learner,
    Policy,
    Reward,
    Stage,
    discover,
    hookimpl,
    lazy_exports,
    resolve,
)
from sparsa_registry.atomic import check_writable, replacing
from sparsa_registry.formats import StoredFormat
from sparsa_registry.store import default_policy
from sparsa_registry.suggestions import suggest_name

if TYPE_CHECKING:
    from sparsa.authoring.contracts import Contract, check_plugin
    from sparsa.core.action_space import Menu, Option, list_options
    from sparsa.core.agent import Agent, Junction, Walk, execute_action
    from sparsa.core.input_paths import locate_code, locate_policy
    from sparsa.core.knapsack import share
    from sparsa.core.policies import Scorer, load_policy
    from sparsa.experience.log import ExperienceLog
    from sparsa.experience.records import Step, Trace
    from sparsa.jit.decorators import kernel, subkernel
    from sparsa.learning.sarsa import QFunction, batch_sarsa
    from sparsa.measurement.instance import Instance, Loaded
    from sparsa.measurement.sandbox import Sandbox, WorkerLostError
    from sparsa.runtime.background import run_in_background
    from sparsa.runtime.cgroups import read_available_memory
    from sparsa.training.fitting import fit
    from sparsa.training.train import train
    from sparsa_registry.policy_file import PolicyFile

__all__ = [
    "Action",
    "Agent",
    "Catalogue",
    "Command",
    "Component",
    "Contract",
    "Episode",
    "ExperienceLog",
    "Failure",
    "Feature",
    "Flowchart",
    "Instance",
    "Junction",
    "Learner",
    "Loaded",
    "Menu",
    "Option",
    "Policy",
    "PolicyFile",
    "QFunction",
    "Remedy",
    "Reward",
    "Sandbox",
    "Scorer",
    "Stage",
    "Step",
    "StoredFormat",
    "Trace",
    "Walk",
    "WorkerLostError",
    "action",
    "batch_sarsa",
    "check_plugin",
    "check_writable",
    "default_policy",
    "discover",
    "execute_action",
    "fit",
    "fork_lock",
    "hookimpl",
    "kernel",
    "lazy_exports",
    "list_options",
    "load_policy",
    "locate_code",
    "locate_policy",
    "read_available_memory",
    "register",
    "replacing",
    "resolve",
    "reward",
    "run_in_background",
    "share",
    "subkernel",
    "suggest_name",
    "train",
]

# Here, since the lazy imports of a first solve are among what a fork must wait for.
register_fork_handlers()

__getattr__ = lazy_exports(
    __name__,
    {
        "Agent": "core.agent",
        "execute_action": "core.agent",
        "list_options": "core.action_space",
        "locate_code": "core.input_paths",
        "locate_policy": "core.input_paths",
        "Sandbox": "measurement.sandbox",
        "WorkerLostError": "measurement.sandbox",
        "run_in_background": "runtime.background",
        "read_available_memory": "runtime.cgroups",
        "Junction": "core.agent",
        "Walk": "core.agent",
        "share": "core.knapsack",
        "subkernel": "jit.decorators",
        "QFunction": "learning.sarsa",
        "batch_sarsa": "learning.sarsa",
        "kernel": "jit.decorators",
        "ExperienceLog": "experience.log",
        "Step": "experience.records",
        "Trace": "experience.records",
        "Menu": "core.action_space",
        "Option": "core.action_space",
        "PolicyFile": "core.policies",
        "Scorer": "core.policies",
        "load_policy": "core.policies",
        "Instance": "measurement.instance",
        "Loaded": "measurement.instance",
        "Contract": "authoring.contracts",
        "check_plugin": "authoring.contracts",
        "fit": "training.fitting",
        "train": "training.train",
    },
)
