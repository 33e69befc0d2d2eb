"""The names and descriptions of the features. `MATRIX_FEATURES` defines their array order."""

# The policy sees the logarithm (base 10) of each of these.
LOGARITHMIC_FEATURES = {
    "unknowns": "number of unknowns",
    "row_entries": "mean number of entries per row",
    "longest_row": "maximum row length divided by the mean",
    "shortest_row": "minimum row length plus one",
    "longest_column": "maximum column length divided by the mean",
    "row_variation": "mean square of the row lengths divided by their squared mean",
    "lower_bandwidth": "lower bandwidth, including the main diagonal",
    "upper_bandwidth": "upper bandwidth, including the main diagonal",
    "band_work": "operations of a banded factorisation per entry",
    "envelope": "size of the envelope per entry",
    "envelope_work": "operations of an envelope factorisation per entry",
    "sweep_levels": "number of levels in a truncated breadth-first search",
    "sweep_front": "maximum number of vertices in a level of that search",
    "separator": "estimated number of unknowns in a separator that halves the graph",
    "diameter": "estimated length of the longest shortest path in the graph",
    "diagonal_spread": "ratio of the largest to the smallest nonzero diagonal entry",
    "row_norm_spread": "ratio of the largest to the smallest row norm",
    "column_norm_spread": "ratio of the largest to the smallest column norm",
    "norm_ratio": "ratio of the 1-norm to the ∞-norm",
    "row_sums": "mean magnitude of a row's sum relative to its norm",
    "weakest_link": "smallest off-diagonal entry relative to its row's norm",
    "weakest_diagonal": "smallest nonzero diagonal entry relative to its row's norm",
    "block": "number of unknowns per node, if they are components of a vector",
    "asymmetry": "mean difference between entries (i, j) and (j, i) relative to the row norms",
}
FRACTION_FEATURES = {
    "pattern_symmetry": "off-diagonal entries (i, j) for which (j, i) is stored",
    "lower_share": "off-diagonal entries below the diagonal",
    "adjacent_share": "entries whose column directly follows that of the previous entry",
    "single_rows": "rows with at most two entries",
    "zero_diagonal": "rows with a zero on the diagonal",
    "mixed_signs": "diagonal entries with the less frequent sign",
    "dominant_rows": "rows that are diagonally dominant",
    "diagonal_weight": "a row's norm that lies on the diagonal, on average",
    "opposing_weight": "a row's norm with the sign opposite to the diagonal's, on average",
    "strongest_link": "a row's norm in its largest off-diagonal entry, on average",
    "sweep_reach": "the vertex limit that the breadth-first search visited",
}
BOOLEAN_FEATURES = {
    "symmetric": "symmetric or Hermitian",
    "complex": "complex",
    "self_evident": "strictly diagonally dominant, or weakly dominant with low contrast",
}
MATRIX_FEATURES = LOGARITHMIC_FEATURES | FRACTION_FEATURES | BOOLEAN_FEATURES

# The size and work of the factor after a fill-reducing ordering, and the caller's request.
CONTEXT_FEATURES = ("fill_known", "fill", "fill_work", "digits", "columns", "sparse_load")

# The actions whose time `analysis.cost_model` predicts, apart from `go_on`.
MODELLED_ACTIONS = (
    *("equilibrate", "unit_diagonal", "rcm", "amd", "dissection", "multilevel", "twisted", "mc64"),
    *("diagonal", "triangular", "envelope", "ldl", "supernodal", "supernodal32", "markowitz"),
    *("superlu", "rslab", "pardiso", "cholmod", "umfpack"),
    *("jacobi", "ilu0", "milu0", "ic0", "ilut", "multigrid", "flow_multigrid"),
    *("cg", "bicgstab", "cgs", "gmres", "abandon"),
)
OBSERVATION_COLUMNS = (
    *MATRIX_FEATURES,
    *CONTEXT_FEATURES,
    *(f"cost:{name}" for name in MODELLED_ACTIONS),
)

PROGRESS_FEATURES = (
    "steps",
    "step_work",
    "digits_gained",
    "digits_left",
    "recent_rate",
    "rebound",
    "work_left",
    "checked",
    "cost:go_on",
)
