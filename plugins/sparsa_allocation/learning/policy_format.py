"""The layout that the policy files of all allocation learners share.

The model is `{"apps": {name: settings}, "skipped": {name: cause}}`. The arrays of an application
are stored as `"<application id>.<key>"`. Each learner's model class defines the settings and the
array keys in its `to_stored` method. Users hold files with these keys, so they must not change.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sparsa import PolicyFile, Trace
from sparsa_allocation.core.arrays import FloatArray
from sparsa_allocation.core.observation import compute_app_id
from sparsa_allocation.models.errors import InsufficientDataError

FitResult = tuple[dict[str, Any], dict[str, FloatArray]]
"""The `model` and the `arrays` of a policy file."""


class StoredApp(NamedTuple):
    """The part of a policy file that belongs to one application."""

    settings: Mapping[str, Any]
    arrays: Mapping[str, FloatArray]


def fit_apps(
    traces: Iterable[Trace], fit_app: Callable[[str, list[Trace]], StoredApp]
) -> FitResult:
    """Call `fit_app(name, traces)` for each application, and lay the results out as a file.

    An application with too little data is listed as skipped, so that it does not stop the others.
    """
    traces_by_app: dict[str, list[Trace]] = {}
    for trace in traces:
        traces_by_app.setdefault(trace.instance, []).append(trace)
    apps, skipped = {}, {}
    arrays: dict[str, FloatArray] = {}
    for name, app_traces in traces_by_app.items():
        try:
            apps[name], app_arrays = fit_app(name, app_traces)
        except InsufficientDataError as error:
            skipped[name] = str(error)
            continue
        arrays |= {f"{compute_app_id(name)}.{key}": array for key, array in app_arrays.items()}
    if not apps:
        name, cause = next(iter(skipped.items()))
        raise ValueError(f"Cannot learn {name}: {cause}. Give a longer log.")
    return {"apps": apps, "skipped": skipped}, arrays


def read_apps(file: PolicyFile) -> Iterator[tuple[str, StoredApp]]:
    """Yield the name and the stored data of each application that `file` has a model for."""
    arrays_by_id: dict[str, dict[str, FloatArray]] = {}
    for stored_key, array in file.arrays.items():
        app_id, _, key = stored_key.partition(".")
        arrays_by_id.setdefault(app_id, {})[key] = array
    for name, settings in file.model["apps"].items():
        yield name, StoredApp(settings, arrays_by_id.get(str(compute_app_id(name)), {}))
