"""The route statistics of a `Solver` as a JSON file. The keys here are the stored format."""

import json
import math
import os
from pathlib import Path
from typing import Any

from sparsa import StoredFormat, replacing
from sparsa_linear.sequences.route_statistics import Calibration, RouteCosts, RouteStatistics

FORMAT = StoredFormat(
    "sparsa-solver", 1, "solver", "is damaged, or was not written by Solver.save."
)


def save_statistics(statistics: dict[str, RouteStatistics], path: str | os.PathLike[str]) -> None:
    if not Path(path).parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no directory {Path(path).parent}.")
    with replacing(Path(path)) as file:
        state = FORMAT.create_header() | {"kinds": encode_statistics(statistics)}
        file.write(json.dumps(state, indent=1).encode())


def load_statistics(path: str | os.PathLike[str]) -> dict[str, RouteStatistics]:
    content = Path(path).read_bytes()
    try:
        state = json.loads(content)
    except ValueError as error:
        raise FORMAT.create_damage_error(path) from error
    FORMAT.check_header(state, path)
    try:
        return decode_statistics(state["kinds"])
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise FORMAT.create_damage_error(path) from error


def encode_statistics(statistics: dict[str, RouteStatistics]) -> dict[str, Any]:
    return {
        matrix_class: {
            "routes": {text: encode_costs(costs) for text, costs in entry.routes.items()},
            "tried": entry.tried_preconditioners.copy(),
        }
        for matrix_class, entry in statistics.items()
    }


def decode_statistics(stored: dict[str, Any]) -> dict[str, RouteStatistics]:
    return {
        matrix_class: RouteStatistics(
            {text: decode_costs(costs) for text, costs in entry["routes"].items()},
            [*map(str, entry["tried"])],
        )
        for matrix_class, entry in stored.items()
    }


def encode_costs(costs: RouteCosts) -> dict[str, Any]:
    calibrations = {
        "setting_up": costs.setup_calibration,
        "building": costs.build_calibration,
        "stepping": costs.step_calibration,
    }
    return {
        "setup": costs.setup_seconds,
        "rate": costs.mean_solve_seconds,
        "solves": costs.solve_count,
        "steps": costs.mean_steps,
        "builds": costs.mean_builds,
    } | {key: {"factor": c.factor, "timings": c.timing_count} for key, c in calibrations.items()}


def decode_costs(stored: dict[str, Any]) -> RouteCosts:
    def decode_calibration(key: str) -> Calibration:
        return Calibration(check_positive(stored[key]["factor"]), abs(int(stored[key]["timings"])))

    return RouteCosts(
        setup_seconds=check_positive(stored["setup"]),
        mean_solve_seconds=check_positive(stored["rate"]),
        solve_count=abs(int(stored["solves"])),
        mean_steps=check_positive(stored["steps"]),
        mean_builds=stored["builds"] and check_positive(stored["builds"]),
        setup_calibration=decode_calibration("setting_up"),
        build_calibration=decode_calibration("building"),
        step_calibration=decode_calibration("stepping"),
    )


def check_positive(cost: float) -> float:
    if not 0 < cost < math.inf:
        raise ValueError(f"a cost is {cost}, but must be positive and finite")
    return cost
