"""Sequences of systems: a Solver against SciPy's spsolve at each step, and against explicit reuse.

    SPARSA_DISABLE=pardiso,cholmod,umfpack,petsc python tests/benchmarks/sequences.py

Each sequence is a small program that asks for one solve after another, and only the solves are
timed. Explicit reuse analyses once, factorises only when the values change, and takes the faster
of SuperLU and rslab. Where a peer exceeds its timeout, its time is extrapolated from the
steps that it finished, and marked with ~.
"""

import argparse
import time
from collections.abc import Callable, Generator
from functools import partial

import numpy as np
import rslab
import scipy.sparse as sp
import scipy.sparse.linalg as spla

from sparsa_linear import Solver
from sparsa_linear.files.gallery import build_stencil_matrix
from sparsa_linear.training.precompile import precompile_kernels

Program = Generator[tuple[sp.csr_array, np.ndarray], np.ndarray, None]


def build_grid_points(m: int, dimensions: int) -> np.ndarray:
    return np.indices((m,) * dimensions).reshape(dimensions, -1) / m


def evaluate_source(points: np.ndarray, t: float) -> np.ndarray:
    """Return a Gaussian source at `points`, which circles the centre as `t` grows."""
    centre = 0.5 + 0.25 * np.array([np.cos(t), np.sin(t), 0])[: len(points), None]
    return np.exp(-60 * ((points - centre) ** 2).sum(axis=0))


def build_diffusion(L: sp.csr_array, conductivity: np.ndarray) -> sp.csr_array:
    """Return `L` with each edge weighted by the mean `conductivity` of its nodes."""
    couplings = sp.coo_array(L - sp.diags_array(L.diagonal()))
    couplings.data *= (conductivity[couplings.row] + conductivity[couplings.col]) / 2
    return sp.csr_array(
        couplings + sp.diags_array(L.sum(axis=1) * conductivity - couplings.sum(axis=1))
    )


def simulate_heat(m: int, step_count: int, change_interval: int | None = None) -> Program:
    """Yield implicit Euler steps. The time step changes every `change_interval` steps."""
    L, points, u, t = (
        m * m * build_stencil_matrix(m, 0.0, 0.0),
        build_grid_points(m, 2),
        np.zeros(m * m),
        0.0,
    )
    for step in range(step_count):
        if step % (change_interval or step_count) == 0:
            dt = 2e-3 * (1, 2, 0.7, 1.4, 3)[step // (change_interval or step_count) % 5]
            A = sp.csr_array(sp.eye_array(m * m) + dt * L)
        t += dt
        u = yield A, u + dt * evaluate_source(points, 6 * t)


def simulate_nonlinear_heat(m: int, dimensions: int, step_count: int) -> Program:
    """Yield heat steps whose conductivity depends on the previous temperature."""
    L, points = (
        sp.csr_array(m * m * build_stencil_matrix(m, *[0.0] * dimensions)),
        build_grid_points(m, dimensions),
    )
    u, dt = np.zeros(m**dimensions), 2e-3
    for step in range(step_count):
        A = sp.csr_array(sp.eye_array(len(u)) + dt * build_diffusion(L, 1 + u * u))
        u = yield A, u + 100 * dt * evaluate_source(points, 6 * dt * step)


def simulate_frequency_sweep(m: int, step_count: int) -> Program:
    """Yield the systems of a damped membrane, driven through several resonances."""
    K, b = m * m * build_stencil_matrix(m, 0.0, 0.0), np.zeros(m * m, complex)
    b[m * (m // 3) + m // 4] = 1
    for omega in np.linspace(20, 30, step_count):
        yield sp.csr_array(K - (omega**2 - 0.5j * omega) * sp.eye_array(m * m)), b


def simulate_newton(m: int, system_count: int) -> Program:
    """Yield the Newton steps of a small transient convection-reaction problem."""
    L, points, dt = m * m * build_stencil_matrix(m, 0.5, 0.2) / 50, build_grid_points(m, 2), 0.1
    u = previous = np.zeros(m * m)
    for count in range(system_count):
        if count % 3 == 0:
            previous, forcing = u, 40 * evaluate_source(points, count / 10)
        J = sp.csr_array(L + sp.diags_array(1 / dt + 3 * u * u))
        u = u - (yield J, (u - previous) / dt + L @ u + u**3 - forcing)


def simulate_topology_optimisation(rows: int, step_count: int) -> Program:
    """Yield the systems of a SIMP cantilever optimisation, with a penalty from 1 to 3."""
    from scipy.ndimage import uniform_filter
    from skfem import Basis, ElementQuad1, ElementVector, MeshQuad
    from skfem.models.elasticity import linear_elasticity

    mesh = MeshQuad.init_tensor(np.linspace(0, 2, 2 * rows + 1), np.linspace(0, 1, rows + 1))
    basis = Basis(mesh, ElementVector(ElementQuad1()))
    local, dofs = linear_elasticity(0.33, 0.38).elemental(basis).tolocal()[0], basis.element_dofs.T
    free = basis.complement_dofs(basis.get_dofs(lambda x: x[0] == 0))
    load, u = np.zeros(basis.N), np.zeros(basis.N)
    load[basis.nodal_dofs[1, np.hypot(mesh.p[0] - 2, mesh.p[1] - 0.5).argmin()]] = 1
    cells = tuple((mesh.p[:, mesh.t].mean(axis=1) * rows).astype(int))
    coordinates = np.repeat(dofs, 8, axis=1).ravel(), np.tile(dofs, 8).ravel()
    density, field = np.full(len(dofs), 0.4), np.zeros((2 * rows, rows))
    for power in np.minimum(np.linspace(1, 5, step_count), 3):
        values = np.outer(1e-9 + density**power, local).ravel()
        u[free] = yield sp.csr_array((values, coordinates))[free][:, free], load[free]
        field[cells] = density**power * np.einsum("ei,ij,ej->e", u[dofs], local, u[dofs])
        sensitivity, low, high = uniform_filter(field, 3)[cells].clip(0) / density, 1e-12, 1e12
        while high > 1.001 * low:
            multiplier = np.sqrt(low * high)
            candidate = (density * np.sqrt(sensitivity / multiplier)).clip(
                density - 0.2, density + 0.2
            )
            candidate = candidate.clip(1e-3, 1)
            low, high = (multiplier, high) if candidate.mean() > 0.4 else (low, multiplier)
        density = candidate


def list_programs(scale: float) -> dict[str, Callable[[], Program]]:
    def scale_side(points: int, dimensions: int = 2) -> int:
        return round(points * scale ** (1 / dimensions))

    return {
        "Fixed matrix": partial(simulate_heat, scale_side(300), 300),
        "Drifting values, 2-D": partial(simulate_nonlinear_heat, scale_side(250), 2, 100),
        "Drifting values, 3-D": partial(simulate_nonlinear_heat, scale_side(32, 3), 3, 60),
        "Changing time step": partial(simulate_heat, scale_side(250), 200, 25),
        "Frequency sweep": partial(simulate_frequency_sweep, scale_side(150), 100),
        "Small Newton systems": partial(simulate_newton, 16, 1000),
        "Topology optimisation": partial(simulate_topology_optimisation, scale_side(80), 60),
    }


class ExplicitReuse:
    """Factorises only when the values change. Subclasses analyse once a pattern."""

    A = None

    def __call__(self, A: sp.csr_array, b: np.ndarray) -> np.ndarray:
        if A is not self.A:
            if self.A is None or A.nnz != self.A.nnz:
                self.analyse(A)
            self.A, self.solve = A, self.factorise(A)
        return self.solve(b)


class SuperluReuse(ExplicitReuse):
    """SciPy has no separate analysis. The ordering exploits the symmetric patterns."""

    def analyse(self, A: sp.csr_array) -> None:
        pass

    def factorise(self, A: sp.csr_array) -> Callable:
        factors = spla.splu(A.T, "MMD_AT_PLUS_A", 0.01, options={"SymmetricMode": True})
        return partial(factors.solve, trans="T")


class RslabReuse(ExplicitReuse):
    def analyse(self, A: sp.csr_array) -> None:
        self.is_symmetric = abs(A - A.T).max() <= 1e-12 * abs(A).max()
        self.analysis = rslab.analyze(A, "ldlt" if self.is_symmetric else "lu")

    def factorise(self, A: sp.csr_array) -> Callable:
        return self.analysis.factor(A.T if self.is_symmetric else A.tocsc().data).solve


def time_program(
    program: Program, solve: Callable, clock: Callable, time_budget: float
) -> list[float]:
    """Return the seconds of each solve of `program`, until `time_budget` is spent."""
    seconds, x = [], None
    while len(seconds) < 3 or sum(seconds) < time_budget:
        try:
            A, b = program.send(x)
        except StopIteration:
            break
        start = clock()
        x = solve(A, b)
        seconds.append(clock() - start)
        assert np.linalg.norm(b - A @ x) <= 1e-6 * np.linalg.norm(b)
    return seconds


def extrapolate_total(seconds: list[float], step_count: int) -> tuple[float, str]:
    total = sum(seconds) + (step_count - len(seconds)) * np.mean(seconds[1:])
    return total, f"{'~' if len(seconds) < step_count else ''}{total:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1, help="of the number of unknowns")
    parser.add_argument("--only", default="", help="the sequences whose names contain this")
    parser.add_argument("--cpu", action="store_true", help="process time, for a busy machine")
    parser.add_argument("--timeout", type=float, default=6, help="seconds for each peer")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    for is_complex in False, True:
        precompile_kernels(is_complex)

    print("| Sequence | n | Solves | spsolve, s | Explicit, s | Solver, s ", end="")
    print("| × spsolve | × explicit | Reuse |\n|---" + "|--:" * 7 + "|---|")
    speedups = []
    for name, program in list_programs(arguments.scale).items():
        if arguments.only not in name:
            continue
        solver, n = Solver(), len(next(program())[1])
        solver_seconds = time_program(program(), solver, clock, np.inf)
        spsolve_total, *explicit = (
            extrapolate_total(
                time_program(program(), peer, clock, arguments.timeout), len(solver_seconds)
            )
            for peer in (spla.spsolve, SuperluReuse(), RslabReuse())
        )
        speedups.append(
            [spsolve_total[0] / sum(solver_seconds), min(explicit)[0] / sum(solver_seconds)]
        )
        reuse = ", ".join(f"{k} {count}" for k, count in solver.summary().reuse.most_common())
        print(
            f"| {name} | {n:,} | {len(solver_seconds)} | {spsolve_total[1]} | {min(explicit)[1]}"
            f" | {sum(solver_seconds):.3g} "
            f"| {speedups[-1][0]:.1f} | {speedups[-1][1]:.2f} | {reuse} |",
            flush=True,
        )
    means = np.exp(np.log(speedups).mean(axis=0))
    print(f"| Geometric mean | | | | | | {means[0]:.1f} | {means[1]:.2f} | |")


if __name__ == "__main__":
    main()
