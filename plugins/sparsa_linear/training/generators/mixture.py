"""Define infinite, reproducible sequences of generated matrices."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparsa_linear.training.generators import elements, equations, estimation, grids, networks

MatrixGenerator = Callable[[float, np.random.Generator], sp.sparray]

# The keys are part of the instance names, which are logged and seed the right-hand sides.
GENERATORS: dict[str, MatrixGenerator] = {
    "plain_diffusion": grids.build_plain_diffusion,
    "diffusion": grids.build_diffusion,
    "convection": grids.build_convection,
    "waves": grids.build_helmholtz,
    "quantum": grids.build_schroedinger,
    "fourth_order": grids.build_fourth_order,
    "reactions": grids.build_reaction_diffusion,
    "staggered_flow": grids.build_staggered_flow,
    "smoother": grids.build_whittaker_smoother,
    "scalar_field": elements.build_scalar_field,
    "elasticity": elements.build_elasticity,
    "plate": elements.build_plate,
    "viscous_flow": elements.build_viscous_flow,
    "electromagnetic": elements.build_electromagnetic,
    "pattern": networks.build_structured_matrix,
    "random_walk": networks.build_random_walk,
    "graph_laplacian": networks.build_graph_laplacian,
    "circuit": networks.build_circuit,
    "optimisation": networks.build_interior_point_step,
    "flowsheet": equations.build_flowsheet,
    "coupled_fields": equations.build_coupled_fields,
    "frame": equations.build_frame,
    "simplex_basis": equations.build_simplex_basis,
    "collocation": equations.build_collocation,
    "unstructured": elements.build_unstructured_model,
    "factor_graph": estimation.build_factor_graph,
    "optimal_control": estimation.build_optimal_control,
    "integrated_circuit": estimation.build_integrated_circuit,
    "power_flow": estimation.build_power_flow,
}
# Kinds that are more varied or more common are repeated.
KINDS = (
    *["plain_diffusion", "diffusion", "convection"] * 2,
    *["scalar_field", "elasticity", "pattern"] * 2,
    *["scalar_field", "plate", "viscous_flow", "electromagnetic"],
    *["waves", "quantum", "fourth_order", "reactions", "staggered_flow", "smoother"],
    *["random_walk", "graph_laplacian", "circuit", "optimisation"],
)
SMALL_KINDS = (
    *dict.fromkeys(KINDS),
    *["flowsheet", "coupled_fields", "frame"] * 2,
    *["simplex_basis", "collocation", "scalar_field"],
)
IRREGULAR_KINDS = (
    *["unstructured", "integrated_circuit"] * 2,
    *["factor_graph", "optimal_control", "power_flow", "coupled_fields"],
)
HUGE_KINDS = "plain_diffusion", "convection", "plain_diffusion", "diffusion"
# The entry count is log-uniform between these quantiles. Large systems are slow, so they are rare.
QUANTILES, ENTRY_COUNTS = (0, 0.2, 0.7, 0.95, 1), (300, 3e4, 4e5, 2e6, 5e6)


class MatrixSpec(NamedTuple):
    """The arguments that determine one generated matrix."""

    seed: int
    kind: str
    entry_count: float

    @property
    def name(self) -> str:
        return f"generated:{self.kind}-{self.seed}"

    def build_matrix(self) -> sp.csr_array:
        rng = np.random.default_rng(self.seed)
        A = sp.csr_array(GENERATORS[self.kind](self.entry_count, rng))
        if rng.random() < 0.1:  # Some mesh generators number the nodes in no useful order.
            order = rng.permutation(A.shape[0])
            A = A[order][:, order]
        return -A if rng.random() < 0.1 else A


def _get_kind_and_quantile(index: int, kinds: tuple[str, ...]) -> tuple[str, float]:
    """Return the kind and size quantile at `index`, from a low-discrepancy sequence."""
    cycle, kind_index = divmod(index, len(kinds))
    return kinds[kind_index], (cycle * 0.618034 + kind_index * 0.414214) % 1


def get_standard_spec(index: int) -> MatrixSpec:
    """Return matrix `index` of the sequence that covers all sizes."""
    kind, quantile = _get_kind_and_quantile(index, KINDS)
    return MatrixSpec(
        index, kind, float(np.exp(np.interp(quantile, QUANTILES, np.log(ENTRY_COUNTS))))
    )


def get_small_spec(index: int) -> MatrixSpec:
    """Return matrix `index` of the small sizes, where more routes are competitive."""
    kind, quantile = _get_kind_and_quantile(index, SMALL_KINDS)
    return MatrixSpec(2 * 10**6 + index, kind, 600 * 300**quantile)


def get_irregular_spec(index: int) -> MatrixSpec:
    """Return matrix `index` of the kinds that have no regular grid or no scalar field."""
    kind, quantile = _get_kind_and_quantile(index, IRREGULAR_KINDS)
    return MatrixSpec(3 * 10**6 + index, kind, 3000 * 400**quantile)


def get_huge_spec(index: int) -> MatrixSpec:
    """Return grid matrix `index` of the sizes at which multigrid is fastest."""
    # The largest are rare, since each takes half a minute to measure.
    min_entry_count, size_ratio = (1.5e7, 2) if index % 26 >= 20 else (2.5e6, 6)
    return MatrixSpec(
        10**6 + index, HUGE_KINDS[index % 4], min_entry_count * size_ratio ** (index * 0.618034 % 1)
    )


SPEC_SEQUENCES = {
    "generated": get_standard_spec,
    "small": get_small_spec,
    "irregular": get_irregular_spec,
    "huge": get_huge_spec,
}
