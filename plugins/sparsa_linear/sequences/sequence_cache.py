"""Assign each matrix that a `Solver` receives to the sequence that it continues.

A program may alternate between matrices, as between velocity and pressure. Each then has its own
sequence. A second set-up is held only once a matrix has returned.
"""

import copy
from collections import deque
from typing import Any

import numpy as np

from sparsa_linear.core.limits import ResourceLimits
from sparsa_linear.operators.csr_matrix import Matrix
from sparsa_linear.sequences.cached_setup import CachedSetup, can_pad
from sparsa_linear.sequences.cost_model import CostModel, Timing
from sparsa_linear.sequences.initial_guess import RecentSolutions
from sparsa_linear.sequences.route_statistics import RouteStatistics
from sparsa_linear.sequences.snapshots import Snapshot, as_compressed, measure_drift
from sparsa_linear.verification.probes import ProbeCache

MAX_SEQUENCE_COUNT = 4
MAX_IDLE_SOLVES = 200
"""A sequence that is not continued for this many solves is freed."""
MAX_MATRIX_CLASSES = 64
MAX_NEARBY_DRIFT, MIN_SHARED_PATTERN = 0.1, 2 / 3
"""A matrix continues a sequence if it has drifted no further, or shares so much of its pattern."""


class SequenceState:
    def __init__(self, snapshot: Snapshot, cost_model: CostModel) -> None:
        self.snapshot, self.cost_model = snapshot, cost_model
        self.recent_solutions = RecentSolutions(snapshot.matrix)
        self.probe_cache = ProbeCache()
        self.cached: CachedSetup | None = None
        self.drift, self.has_same_pattern = 0.0, True
        """These compare the present matrix with the one that M was built for."""
        self.step_drift = 0.0
        """Its approximate drift from the matrix of the last solve."""
        self.last_solve_index = 0

    def compare(self, A: Matrix) -> tuple[float, bool] | None:
        """Return the drift and whether A fits the cached pattern, or None if A is unrelated."""
        B = self.cached.source if self.cached else self.snapshot.matrix
        if A.n != B.n or A.dtype != B.dtype:
            return None
        drift, new_count = measure_drift(A.csr, B.csr, A.row_norms)
        if drift > MAX_NEARBY_DRIFT and A.nnz - new_count < MIN_SHARED_PATTERN * max(A.nnz, B.nnz):
            return None
        return drift, not new_count and (A.nnz == B.nnz or can_pad(A, B.nnz))

    def advance(self, snapshot: Snapshot, drift: float, has_same_pattern: bool) -> None:
        self.snapshot, self.step_drift = snapshot, abs(drift - self.drift)
        self.drift, self.has_same_pattern = drift, has_same_pattern
        self.recent_solutions.invalidate_sketch()
        self.probe_cache = ProbeCache(solution=self.probe_cache.solution)

    def store_setup(self, cached: CachedSetup) -> None:
        self.cached, self.drift, self.has_same_pattern = cached, 0.0, True

    def record_solve(self, cached: CachedSetup, timing: Timing) -> None:
        self.cost_model.record_solve(cached, timing, self.drift, self.step_drift)

    def discard_setup(self) -> None:
        """Free the set-up before another is built, so that two are never held at once."""
        self.cached = None


class SequenceCache:
    """`sequences` lists the most recently used last. `statistics` outlive them, by matrix class."""

    def __init__(self, statistics: dict[str, RouteStatistics], uses_clock: bool) -> None:
        self.statistics, self.uses_clock = statistics, uses_clock
        self.sequences: list[SequenceState] = []
        self.evicted: deque[object] = deque(maxlen=4 * MAX_SEQUENCE_COUNT)
        """Fingerprints and classes of the latest matrices that were replaced by others."""
        self.solve_count = 0

    def find_sequence(self, A: Any, dtype: np.dtype[Any], limits: ResourceLimits) -> SequenceState:
        """Return the sequence of `A`, advanced to it."""
        A = as_compressed(A, dtype)
        for sequence in self.sequences:
            if sequence.snapshot.matches(A, dtype):
                sequence.step_drift = 0.0
                break
        else:
            sequence = self._assign(Snapshot(A, dtype, limits))
        sequence.last_solve_index = self.solve_count = self.solve_count + 1
        oldest_index = self.solve_count - MAX_IDLE_SOLVES
        if self.sequences[-1] is not sequence or self.sequences[0].last_solve_index < oldest_index:
            active = (other for other in self.sequences if other.last_solve_index >= oldest_index)
            self.sequences = [*(other for other in active if other is not sequence), sequence]
        return sequence

    def _assign(self, snapshot: Snapshot) -> SequenceState:
        A, has_capacity = snapshot.matrix, len(self.sequences) < MAX_SEQUENCE_COUNT
        related = [(match, s) for s in self.sequences if (match := s.compare(A))]
        if related:
            (drift, has_same_pattern), sequence = min(related, key=lambda pair: pair[0][0])
            is_distinct = has_capacity and drift > MAX_NEARBY_DRIFT
            if not (is_distinct and compute_fingerprint(A) in self.evicted):
                self.evicted.append(compute_fingerprint(sequence.snapshot.matrix))
                sequence.advance(snapshot, drift, has_same_pattern)
                return sequence
        elif self.sequences and not (has_capacity and classify_matrix(A) in self.evicted):
            self.evicted.append(classify_matrix(self.sequences.pop(0).snapshot.matrix))
        cost_model = CostModel(self._copy_statistics(A), self.uses_clock)
        self.sequences.append(sequence := SequenceState(snapshot, cost_model))
        return sequence

    def _copy_statistics(self, A: Matrix) -> RouteStatistics:
        """Return a copy, since another sequence of the same class may be updating its own."""
        matrix_class = classify_matrix(A)
        entry = copy.deepcopy(self.statistics.pop(matrix_class, RouteStatistics()))
        self.statistics[matrix_class] = entry
        if len(self.statistics) > MAX_MATRIX_CLASSES:
            del self.statistics[next(iter(self.statistics))]
        return entry


def classify_matrix(A: Matrix) -> str:
    """Return the stored key under which matrices are assumed to cost alike, route for route."""
    symmetry = "symmetric" if "symmetric" in A.facts else "general"
    bandwidth = A.summary.upper_bandwidth
    return f"{A.dtype.name} {symmetry} n={A.n} entries={A.nnz:.1e} bandwidth={bandwidth:.0e}"


def compute_fingerprint(A: Matrix) -> tuple[int, bytes]:
    """Return a value that is equal for equal matrices. A collision costs only time."""
    return A.nnz, A.row_norms[:: A.n // 16 + 1].tobytes()
