"""The experience log: an append-only file of JSON lines."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from sparsa.experience.migrations import migrate_format_1
from sparsa.experience.records import Step, Trace
from sparsa_registry.formats import StoredFormat

FORMAT = StoredFormat(
    "sparsa-experience", 2, "log", "is damaged, or is not a sparsa experience log. Move it."
)


class LogBatch:
    """Formats the lines of one writer. Writers may interleave, so each line names its batch.

    A step stores its columns, features and valid options as indices into the batch's `names`.
    """

    def __init__(self, flowchart: str) -> None:
        self.batch_entry = {"batch": os.urandom(6).hex()}
        self.pending_lines = [FORMAT.create_header() | {"flowchart": flowchart}]
        self.names: dict[tuple[Any, ...], int] = {}

    def format_trace(self, trace: Trace) -> str:
        """Return the line for `trace`, with the entries of `names` that it introduces."""
        name_count = len(self.names)
        steps = [encode_step(step, self.names) for step in trace.steps]
        names = list(islice(self.names, name_count, None))
        return self._format_line(
            {
                "instance": trace.instance,
                "steps": steps,
                "size": trace.size,
                "failure": trace.failure,
                "machine": trace.machine,
                "listed": name_count,
                "names": names,
            }
        )

    def format_completion(self, instance: str, actions: Iterable[str]) -> str:
        """Return the line that marks `instance` as fully explored with `actions` installed."""
        return self._format_line({"done": instance, "actions": sorted(actions)})

    def _format_line(self, line: dict[str, Any]) -> str:
        lines, self.pending_lines = [*self.pending_lines, line], []
        # The leading newline terminates a line that a crash truncated.
        return "".join(f"\n{json.dumps(entry | self.batch_entry)}" for entry in lines) + "\n"


class Experience(NamedTuple):
    traces: list[Trace]
    explored: dict[str, set[str]]
    """For each fully explored instance, the actions that were installed at the time."""


class ExperienceLog:
    """An append-only file of traces.

    A line that was truncated by a crash or a full disk is skipped on reading.

    Parameters
    ----------
    path : str | os.PathLike[str]
        The file. It need not exist.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def append(self, traces: Iterable[Trace], flowchart: str) -> None:
        """Append traces to the log.

        Parameters
        ----------
        traces : Iterable[Trace]
            The traces.
        flowchart : str
            The name of their flowchart.
        """
        self.write("".join(map(LogBatch(flowchart).format_trace, traces)))

    def write(self, text: str) -> None:
        """Append `text`, which a `LogBatch` has formatted."""
        try:
            with self.path.open("ab") as file:
                file.write(text.encode())
        except OSError as error:
            error.filename = str(self.path)
            raise

    def read(self, flowchart: str) -> list[Trace]:
        """Read the traces of one flowchart.

        Parameters
        ----------
        flowchart : str
            The flowchart's name.

        Returns
        -------
        list[Trace]
            The traces in the order of the file.

        Raises
        ------
        ValueError
            If the file is not an experience log, or has a newer version.
        """
        return self.read_experience(flowchart).traces

    def read_experience(self, flowchart: str) -> Experience:
        """Return the traces and the fully explored instances of `flowchart`."""
        experience, headers = Experience([], {}), dict[str | None, dict[str, Any]]()
        try:
            for line in migrate_format_1(self._read_lines()):
                if line.get("format") == FORMAT.name:
                    FORMAT.check_header(line, self.path)
                    names = [tuple(entry) for entry in line.get("names", ())]
                    headers[line["batch"]] = line | {"names": names}
                elif (header := headers[line["batch"]])["flowchart"] == flowchart:
                    read_entry(line, header["names"], experience)
        except (KeyError, TypeError, IndexError) as error:
            raise FORMAT.create_damage_error(self.path) from error
        return experience

    def _read_lines(self) -> Iterator[dict[str, Any]]:
        if not self.path.exists():
            return
        with self.path.open(encoding="utf-8", errors="replace") as file:
            is_log = False
            for text in file:
                if text.startswith("{"):
                    is_log = True
                    with suppress(json.JSONDecodeError):
                        yield json.loads(text)
                elif text.strip() and not is_log:
                    raise FORMAT.create_damage_error(self.path)


def read_entry(line: dict[str, Any], names: list[tuple[Any, ...]], experience: Experience) -> None:
    """Add `line` to `experience`, and extend the `names` of its batch."""
    if "done" in line:
        experience.explored.setdefault(line["done"], set()).update(line["actions"])
    # Otherwise an earlier line is lost, so the indices are invalid.
    elif line["listed"] == len(names):
        names += map(tuple, line["names"])
        steps = tuple(decode_step(step, names) for step in line["steps"])
        experience.traces.append(
            Trace(line["instance"], steps, line["size"], line["failure"], line["machine"])
        )


def encode_step(step: Step, names: dict[tuple[Any, ...], int]) -> dict[str, Any]:
    features = tuple(round_feature(float(value)) for value in step.features)
    return {
        "menu": step.menu,
        "stage": step.stage,
        "columns": names.setdefault(step.columns, len(names)),
        "offered": names.setdefault(step.offered, len(names)),
        "features": names.setdefault(features, len(names)),
        "option": step.option,
        "measures": step.measures,
    }


def round_feature(value: float) -> float:
    """Round `value` to six digits, unless it is an integer such as a count or an identifier."""
    return value if value.is_integer() else float(f"{value:.6g}")


def decode_step(step: dict[str, Any], names: list[tuple[Any, ...]]) -> Step:
    return Step(
        menu=step["menu"],
        stage=step["stage"],
        columns=names[step["columns"]],
        features=names[step["features"]],
        offered=names[step["offered"]],
        option=step["option"],
        measures=step["measures"],
    )
