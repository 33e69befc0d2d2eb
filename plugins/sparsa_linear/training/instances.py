"""List and load training instances, from a directory or from the generators."""

import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparsa import Flowchart, Instance, Loaded
from sparsa_linear.core.limits import ResourceLimits
from sparsa_linear.environment.linear import LinearEnvironment, build_environment
from sparsa_linear.files.reading import read, read_matrices
from sparsa_linear.operators.columns import split_columns
from sparsa_linear.operators.csr_matrix import Matrix, build_matrix
from sparsa_linear.training.generators.variants import list_variants
from sparsa_linear.training.precompile import precompile_kernels
from sparsa_linear.verification.criteria import (
    FULL_ACCURACY,
    build_error_bound_criterion,
    build_residual_criterion,
)

MAX_ENTRIES_FOR_MULTIPLE_RHS = 500_000
# Files with .txt, .csv or no extension are excluded, since they are often notes or indexes.
MATRIX_FILE = re.compile(
    r"(?i)[^.].*\.(mtx|npz|npy|mat|petsc|rb|hb|[rcp][surhz]a|tar|tgz)(\.(gz|bz2|xz))?"
)

STORED_RHS_PROBABILITY = 0.5
REALISTIC_TIME_FACTOR = 4
"""A step takes at least this multiple of the minimum time that its action reserves."""


class TrainingLimits(ResourceLimits):
    """Refuses a step that is unlikely to finish in time. Otherwise its process must be killed."""

    def has_time(self, seconds: float) -> bool:
        return super().has_time(REALISTIC_TIME_FACTOR * seconds)


class MatrixEntry(NamedTuple):
    name: str
    entry_count: float
    build_matrix: Callable[[], Any]
    location: str | None = None
    """The file, which may hold a right-hand side too."""


def list_instances(source: str, flowchart: Flowchart, is_evaluation: bool) -> list[Instance]:
    """Return an instance of `flowchart` for each matrix of `source`."""
    return [
        Instance(
            entry.name, entry.entry_count, partial(load_instance, entry, flowchart, is_evaluation)
        )
        for entry in list_matrices(source)
    ]


def list_matrices(source: str) -> list[MatrixEntry]:
    """List the matrices of `source`.

    It is a directory, which is searched recursively, `variants:SOURCE`, or one of
    `generated:COUNT`, `small:COUNT`, `irregular:COUNT` and `huge:COUNT`.
    """
    if source.startswith(("generated:", "small:", "irregular:", "huge:")):
        return _list_generated_matrices(*source.split(":", 1))
    if source.startswith("variants:"):
        return [
            MatrixEntry(f"{name}~{label}", variant_entry_count, partial(build_variant, build))
            for name, entry_count, build, _ in list_matrices(source.removeprefix("variants:"))
            for label, variant_entry_count, build_variant in list_variants(entry_count)
        ]
    if not Path(source).is_dir():
        raise ValueError(f"There is no directory {source}.")
    paths = sorted(
        p for p in Path(source).rglob("*") if MATRIX_FILE.fullmatch(p.name) and p.is_file()
    )
    matrices: list[MatrixEntry] = []
    for path in paths:
        for location, A in _read_square_matrices(path.absolute()):
            # The digest keeps a changed file from matching its old entries in the log.
            name = f"{Path(location).name}#{A.compute_digest()}"
            matrices.append(MatrixEntry(name, A.nnz, partial(_read_matrix, location), location))
    if not matrices:
        raise ValueError(f"{source} holds no square matrix in a file such as .mtx, .npz or .mat.")
    return matrices


def _read_matrix(location: str) -> Any:
    return read(location)[0]


def _read_square_matrices(path: Path) -> Iterator[tuple[str, Matrix]]:
    """Yield the location and matrix of each square matrix in `path`. Policy files are skipped."""
    if path.suffix == ".npz" and path.with_suffix(".jsonl").exists():
        return
    for location, A in read_matrices(path).items():
        if A.shape[0] == A.shape[1] and A.count_nonzero():
            try:
                yield location, build_matrix(A)
            except ValueError as error:
                raise ValueError(f"{location}: {error}") from error


def _list_generated_matrices(sequence_name: str, count: str) -> list[MatrixEntry]:
    if not count.isdecimal():
        raise ValueError(f"Write {sequence_name}:COUNT with a whole number, not {count!r}.")
    try:
        from sparsa_linear.training.generators.mixture import SPEC_SEQUENCES
    except ModuleNotFoundError as error:
        raise ValueError("Generated systems need scikit-fem: pip install scikit-fem") from error
    specs = map(SPEC_SEQUENCES[sequence_name], range(int(count)))
    return [MatrixEntry(spec.name, spec.entry_count, spec.build_matrix) for spec in specs]


def load_instance(entry: MatrixEntry, flowchart: Flowchart, is_evaluation: bool) -> Loaded:
    """Build the matrix, and draw its right-hand sides with its name as the seed.

    If `is_evaluation`, b = Ax for a known x and the criterion is a true residual of 1e-8, as in
    Kuefler and Chen. Otherwise the criterion and the kind and number of columns are random,
    and b may be the one that is stored with the matrix.
    """
    rng = np.random.default_rng(zlib.crc32(entry.name.encode()))
    matrix, stored_b = read(entry.location) if entry.location else (entry.build_matrix(), None)
    A = build_matrix(matrix)
    precompile_kernels(A.dtype.kind == "c")
    if is_evaluation:
        criterion, b = build_residual_criterion(1e-8), A.to_scipy() @ rng.uniform(0.5, 1.5, A.n)
    else:
        criterion = FULL_ACCURACY if rng.random() < 0.2 else build_error_bound_criterion(1e-8)
        has_multiple_rhs = rng.random() < 0.08 and A.nnz < MAX_ENTRIES_FOR_MULTIPLE_RHS
        b = _draw_rhs(A, int(2 ** rng.uniform(1, 6)) if has_multiple_rhs else 1, rng)
        is_usable = (
            stored_b is not None and stored_b.dtype <= A.dtype and np.isfinite(stored_b).all()
        )
        if is_usable and rng.random() < STORED_RHS_PROBABILITY:
            b = stored_b
    # A point load on an empty row is zero.
    columns = list(split_columns(b if b.any() else b + 1, A.n, A.dtype)[1])

    limits = ResourceLimits() if is_evaluation else TrainingLimits()

    def create_environment(time_limit: float) -> LinearEnvironment:
        # The environments share `limits`, so a copy of an earlier one gets the new deadline too.
        limits.deadline, limits.has_started_threads = ResourceLimits(time_limit).deadline, False
        return build_environment(A.create_view(limits), columns, criterion, flowchart)

    return Loaded(
        A.pass_work,
        create_environment,
        min(Matrix(A.csr, A.limits).feature_seconds for _ in range(3)),
    )


def _draw_rhs(A: Matrix, column_count: int, rng: np.random.Generator) -> Any:
    """Return `column_count` columns: Ax, or smooth, random or point loads scaled by row norms."""
    kind = rng.choice(["known", "smooth", "random", "point"], p=[0.7, 0.1, 0.1, 0.1])
    values = rng.uniform(-1, 1, (A.n, column_count))
    if kind == "known":
        return A.to_scipy() @ (values + rng.choice([0, 2, 2]))
    if kind == "smooth":
        values = 1 + np.sin(np.outer(np.arange(A.n) / A.n, rng.uniform(1, 6, column_count))) / 2
    elif kind == "point":
        values = np.where(
            np.arange(A.n)[:, None] == rng.integers(A.n, size=column_count), values, 0.0
        )
    return values * A.summary.row_norms[:, None]
