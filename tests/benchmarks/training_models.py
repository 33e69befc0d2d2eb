"""Write random finite-element models for training. Usage: training_models.py DIRECTORY COUNT

They are those of `applications.py`, smaller and with other coefficients, and further ones that
NGSolve assembles. Each file holds A and the physical b.
"""

import sys
from pathlib import Path

import applications
import ngsolve as ng
import numpy as np
import scipy.sparse as sp
from netgen import occ
from scipy.io import savemat


def generate_perforated_mesh(rng, unknown_count: float, order: int, dimensions: int) -> ng.Mesh:
    """Return a mesh of a box with a refined hole, with about `unknown_count` scalar unknowns."""
    length, width = rng.uniform(1, 4), rng.uniform(0.5, 1)
    max_size = order * (length * width / unknown_count) ** (1 / dimensions)
    if dimensions == 2:
        box, hole = occ.Rectangle(length, width).Face(), occ.Circle((0.5, 0.25), 0.15).Face()
        box.edges.Min(occ.X).name, hole.edges.maxh = "fixed", max_size / 4
        return ng.Mesh(occ.OCCGeometry(box - hole, dim=2).GenerateMesh(maxh=max_size))
    box, hole = occ.Box((0, 0, 0), (length, width, 1)), occ.Sphere((0.5, 0.25, 0.5), 0.15)
    box.faces.Min(occ.X).name, hole.faces.maxh = "fixed", max_size / 2
    return applications.generate_mesh(box - hole, max_size)


def build_transport(rng) -> applications.System:
    order, dimensions = int(rng.integers(1, 4)), int(rng.choice([2, 3, 3]))
    mesh = generate_perforated_mesh(rng, 10 ** rng.uniform(3.7, 4.5), order, dimensions)
    space = ng.H1(mesh, order=order, dirichlet="fixed")
    u, v = space.TnT()
    conductivity = ng.IfPos(ng.y - 0.3, 10 ** rng.uniform(0, 3), 1)
    speed, capacity = float(rng.choice([0, 0, 30])), float(rng.choice([0, 0, 1e3]))
    terms = conductivity * ng.grad(u) * ng.grad(v) + (speed * ng.grad(u)[0] + capacity * u) * v
    return applications.assemble_system(space, terms * ng.dx, ng.x * v * ng.dx)


def build_mixed_flow(rng) -> applications.System:
    order, dimensions = int(rng.integers(2)), int(rng.integers(2, 4))
    unknown_count = 10 ** rng.uniform(2.6, 3.3) * (8 if dimensions == 2 else 1)
    mesh = generate_perforated_mesh(rng, unknown_count, order + 1, dimensions)
    space = ng.HDiv(mesh, order=order, RT=True) * ng.L2(mesh, order=order)
    (u, p), (v, q) = space.TnT()
    terms = 10 ** rng.uniform(-2, 2) * u * v + ng.div(u) * q + ng.div(v) * p
    return applications.assemble_system(space, terms * ng.dx, ng.x * q * ng.dx)


def build_cavity_mode(rng) -> applications.System:
    order = int(rng.integers(2))
    mesh = generate_perforated_mesh(rng, 10 ** rng.uniform(3, 3.6), order + 1, 3)
    mass = [-5, 1, 1e-3, 10j][rng.integers(4)]
    space = ng.HCurl(mesh, order=order, dirichlet="fixed", complex=isinstance(mass, complex))
    u, v = space.TnT()
    terms = ng.curl(u) * ng.curl(v) + mass * u * v
    return applications.assemble_system(space, terms * ng.dx, ng.y * v[0] * ng.dx)


# Every mesh is coarser than the one that `applications.py` uses for the same model.
BUILDERS = {
    "bracket_p1": lambda rng: applications.build_bracket(
        rng.uniform(0.04, 0.08), 1, rng.uniform(0.2, 0.48)
    ),
    "bracket_p2": lambda rng: applications.build_bracket(
        rng.uniform(0.1, 0.2), 2, 0.5 - 10 ** rng.uniform(-2.7, -0.7)
    ),
    "stokes": lambda rng: applications.build_channel(rng.uniform(0.07, 0.15), 0),
    "oseen": lambda rng: applications.build_channel(
        rng.uniform(0.07, 0.15), rng.uniform(0.05, 0.4)
    ),
    "scattering": lambda rng: applications.build_scattering(
        rng.uniform(0.13, 0.22), rng.uniform(3, 12)
    ),
    "magnet": lambda rng: applications.build_magnet(rng.uniform(0.55, 1.1)),
    "induction": lambda rng: applications.build_induction(
        *map(int, rng.integers([5, 4, 3], [10, 8, 5]))
    ),
    "resistivity": lambda rng: applications.build_resistivity(int(rng.integers(8, 36))),
    "transport": build_transport,
    "conduction": build_transport,
    "mixed_flow": build_mixed_flow,
    "cavity_mode": build_cavity_mode,
}


def save_models(output_directory: Path, count: int) -> None:
    """Write the first `count` models, apart from those that `output_directory` already has."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for seed in range(count):
        name = list(BUILDERS)[seed % len(BUILDERS)]
        if not (path := output_directory / f"{name}-{seed}.mat").exists():
            A, b = BUILDERS[name](np.random.default_rng(seed))
            savemat(
                partial_path := path.with_suffix(".part"),
                {"A": sp.csc_array(A), "b": b[:, None]},
                appendmat=False,
            )
            partial_path.rename(path)
            print(path.stem, A.shape[0], A.nnz, flush=True)


if __name__ == "__main__":
    save_models(Path(sys.argv[1]), int(sys.argv[2]))
