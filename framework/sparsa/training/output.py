"""Check the path of the policy file that training writes."""

from collections.abc import Iterable
from pathlib import Path

from sparsa.core.input_paths import locate_code, locate_examples, locate_policy
from sparsa_registry import Catalogue
from sparsa_registry.atomic import check_writable
from sparsa_registry.policy_file import PolicyFile


def get_log_path(output: Path) -> Path:
    """Return the path of the experience log that belongs to the policy file `output`."""
    return output.with_suffix(".jsonl")


def check_policy_output(
    output: Path,
    catalogue: Catalogue,
    *,
    sources: Iterable[object],
    code_references: Iterable[object],
    start: object,
    guide: object = None,
    merged_logs: Iterable[Path] = (),
) -> None:
    """Raise `ValueError` if `output` cannot be written, or is an input of the training run."""
    if output.suffix == ".jsonl" or output.is_dir():
        raise ValueError(f"{output} cannot be the policy's name. Give one that ends in .npz.")
    log_path = get_log_path(output)
    inputs = [log_path, *merged_logs, locate_policy(start, catalogue)]
    inputs += map(locate_code, code_references)
    # A policy among the examples is the output of an earlier run, and not an example.
    if not _is_policy_file(output):
        inputs += map(locate_examples, sources)
    # A resumed run may be guided by its own output, which it can refit from the log.
    if not log_path.exists():
        inputs.append(locate_policy(guide, catalogue))
    check_writable(output, *inputs)


def _is_policy_file(path: Path) -> bool:
    """Return whether `path` is a regular file that holds a policy."""
    try:
        return path.is_file() and bool(PolicyFile.load(path))
    except (OSError, ValueError):
        return False
