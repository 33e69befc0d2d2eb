"""Time and peak memory of 3-D Poisson and elasticity as they grow, each in its own process."""

import resource
import subprocess
import sys
import time

import numpy as np
import scipy.sparse as sp


def build_poisson(m):
    """Return 3-D Poisson of side `m` without large temporaries, so the solver sets the peak."""
    n, offsets = m**3, np.array([-m * m, -m, -1, 0, 1, m, m * m], np.int32)
    rows, is_in_grid = np.arange(n, dtype=np.int32), np.ones((n, 7), bool)
    for k, offset in enumerate(offsets.tolist()):
        if offset:
            is_in_grid[:, k] = rows // abs(offset) % m != (m - 1 if offset > 0 else 0)
    indices = (rows[:, None] + offsets)[is_in_grid]
    data = np.broadcast_to(np.where(offsets, -1.0, 6.0), (n, 7))[is_in_grid]
    indptr = np.concatenate(([0], is_in_grid.sum(axis=1).cumsum()), dtype=np.int32)
    return sp.csr_array((data, indices, indptr), (n, n))


def build_elasticity(m):
    """Return a cube of trilinear elements with `m`³ free nodes, clamped on one face."""

    def build_integrals(is_clamped):
        """Return the 1-D integrals of products of hat functions, by which are differentiated."""
        shape, free = (m + is_clamped - 1, m + is_clamped), slice(is_clamped, None)
        difference = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=shape, format="csc")[:, free]
        mean, stiffness = abs(difference) / 2, difference.T @ difference
        mass = mean.T @ mean + stiffness / 12
        return [[mass, mean.T @ difference], [difference.T @ mean, stiffness]]

    def integrate_derivatives(i, j):
        x, y, z = (build_integrals(int(k == 0))[k == i][k == j] for k in range(3))
        return sp.kron(sp.kron(x, y), z, "csr")

    laplacian = sum(integrate_derivatives(i, i) for i in range(3))

    def build_block(i, j):
        block = 1.5 * integrate_derivatives(i, j) + integrate_derivatives(j, i)
        return block + laplacian if i == j else block

    return sp.block_array([[build_block(i, j) for j in range(3)] for i in range(3)], format="csr")


PROBLEMS = {"Poisson": (build_poisson, (47, 100, 216)), "Elasticity": (build_elasticity, (32, 69))}


def measure_size(name, m):
    from sparsa_linear import solve

    build_matrix = PROBLEMS[name][0]
    solve(A := build_matrix(24), np.ones(A.shape[0]))
    A, times = build_matrix(m), []
    while len(times) < 3 and sum(times) < 3:
        start, result = time.perf_counter(), None
        result = solve(A, np.ones(A.shape[0]))
        times.append(time.perf_counter() - start)
    assert result.converged
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    best, n = min(times), A.shape[0]
    cells = f"{best:.3g} s | {1e9 * best / n:.0f} ns | {peak_gib:.2f} GiB"
    print(f"| {name} | {n:,} | `{result.route}` | {cells} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(measure_size(sys.argv[1], int(sys.argv[2])))
    print("| Problem | Unknowns | Route | Time | Per unknown | Peak memory, with A |")
    print("|---" * 6 + "|", flush=True)
    for name, (_, sides) in PROBLEMS.items():
        for side in sides:
            subprocess.run([sys.executable, __file__, name, str(side)], check=True)
