"""Ordinary inputs to `solve` and `spsolve`, with solutions that are known by construction."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

import sparsa_linear


def build_laplacian(m, shift=0.0):
    """Return the five-point Dirichlet Laplacian on an `m` × `m` grid, plus `shift` * I."""
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m))
    return sp.csr_array(sp.kronsum(line, line) + shift * sp.eye_array(m * m))


def build_convection(m):
    """Return a well-conditioned nonsymmetric matrix on an `m` × `m` grid."""
    convection = sp.diags_array([-0.7, 0.7], offsets=[-1, 0], shape=(m, m))
    return sp.csr_array(build_laplacian(m, 0.5) + sp.kronsum(convection, 0.4 * convection))


def draw_solution(shape, seed=0):
    """Return a reproducible random solution of `shape`."""
    return np.random.default_rng(seed).standard_normal(shape)


def to_operator(A):
    """Return `A` as an operator that has only `matvec`."""
    return LinearOperator(A.shape, matvec=lambda v: A @ v, dtype=A.dtype)


def capture_bytes(obj):
    """Return the stored bytes of `obj`, without canonicalising it."""
    if isinstance(obj, LinearOperator):
        return None
    if not sp.issparse(obj):
        parts = [np.asarray(obj)]
    elif obj.format in ("csr", "csc", "bsr"):
        parts = [obj.data, obj.indices, obj.indptr]
    elif obj.format == "coo":
        parts = [obj.data, *obj.coords]
    elif obj.format == "dia":
        parts = [obj.data, obj.offsets]
    else:
        parts = [obj.toarray()]
    return [(p.dtype, p.shape, p.flags.writeable, p.tobytes()) for p in parts]


def call_preserving_arguments(function, A, b, **options):
    """Call `function`, and assert that its arguments are bitwise unchanged."""
    arguments = {"A": A, "b": b, **options}
    original_bytes = {name: capture_bytes(value) for name, value in arguments.items()}
    result = function(A, b, **options)
    changed = [
        name for name, value in arguments.items() if capture_bytes(value) != original_bytes[name]
    ]
    assert not changed, f"the caller's {changed} changed"
    return result


def assert_close(x, expected, tol=1e-6):
    """Assert a forward error within `tol` in the max norm, which cannot overflow."""
    assert isinstance(x, np.ndarray)
    assert x.shape == expected.shape
    assert np.abs(x - expected).max(initial=0) <= tol * np.abs(expected).max(initial=0)


def assert_solve(A, b, expected, tol=1e-6, **options):
    """Assert that `solve` converges to `expected`, and return x."""
    result = call_preserving_arguments(sparsa_linear.solve, A, b, **options)
    assert isinstance(result.status, str)
    assert result.status
    assert result.converged is True, result.status
    assert_close(result.x, expected, tol)
    return result.x


def assert_solve_and_spsolve(A, b, expected, tol=1e-6):
    """Assert that `solve` and `spsolve` both return `expected` with their defaults."""
    assert_solve(A, b, expected, tol)
    assert_close(call_preserving_arguments(sparsa_linear.spsolve, A, b), expected, tol)


def assert_no_solution(A, b):
    """Assert that `solve` reports failure and that `spsolve` raises."""
    result = call_preserving_arguments(sparsa_linear.solve, A, b)
    assert result.converged is False
    assert isinstance(result.status, str)
    assert result.status
    with pytest.raises(np.linalg.LinAlgError):
        sparsa_linear.spsolve(A, b)


def assert_rejected(A, b, cause):
    """Assert that both entry points raise a `ValueError` that matches `cause`."""
    for function in (sparsa_linear.solve, sparsa_linear.spsolve):
        with pytest.raises(ValueError, match=f"(?i){cause}") as caught:
            function(A, b)
        # LinAlgError is a ValueError too, but it blames the system rather than the input.
        assert not isinstance(caught.value, np.linalg.LinAlgError)


def build_graph_laplacian(m, draw_weights):
    """Return the weighted graph Laplacian of an `m` × `m` grid, which is singular."""
    step = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(m - 1, m))
    eye = sp.eye_array(m)
    edges = sp.vstack([sp.kron(step, eye, format="csr"), sp.kron(eye, step, format="csr")])
    return sp.csr_array(edges.T @ sp.diags_array(draw_weights(edges.shape[0])) @ edges)


# Storage and types


def test_solve_accepts_unsorted_indices():
    """Column indices may come in any order, and stay in that order."""
    canonical, x = build_convection(20), draw_solution(400)
    rows = np.repeat(np.arange(400), np.diff(canonical.indptr))
    order = np.lexsort((draw_solution(canonical.nnz, 1), rows))
    A = sp.csr_array((canonical.data[order], canonical.indices[order], canonical.indptr.copy()))
    assert_solve_and_spsolve(A, canonical @ x, x)


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_solve_sums_duplicate_entries(layout):
    """Repeated entries from assembly add up, without being merged in the caller's matrix."""
    canonical, x = build_convection(15), draw_solution(225)
    data = np.outer(canonical.data, [1.5, -0.5]).ravel()
    columns = np.repeat(canonical.indices, 2)
    if layout == "csr":
        A = sp.csr_array((data, columns, 2 * canonical.indptr))
    else:
        A = sp.coo_array(
            (data, (np.repeat(np.arange(225), 2 * np.diff(canonical.indptr)), columns))
        )
    assert_solve_and_spsolve(A, canonical @ x, x)


def test_solve_accepts_int64_indices():
    """A small matrix with 64-bit index arrays is solved like any other."""
    A, x = build_laplacian(30, 0.5), draw_solution(900)
    b = A @ x
    A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
    assert_solve_and_spsolve(A, b, x)


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.bool_])
def test_solve_promotes_integer_and_boolean_entries(dtype):
    """Whole-number input gives the fractional solution, not a truncated one."""
    ring = np.eye(9) + np.roll(np.eye(9), 1, axis=1)
    b = (np.arange(9) % 4 == 0).astype(dtype)
    assert_solve_and_spsolve(
        sp.csr_array(ring.astype(dtype)), b, np.linalg.solve(ring, b.astype(float)), 1e-5
    )


@pytest.mark.parametrize(("b_dtype", "tol"), [(np.float32, 1e-4), (np.float64, 1e-6)])
def test_solve_accepts_float32_matrix(b_dtype, tol):
    """A single-precision matrix works, and spsolve returns the precision SciPy would."""
    A, b = build_convection(25).astype(np.float32), draw_solution(625).astype(b_dtype)
    assert_solve_and_spsolve(A, b, np.linalg.solve(A.toarray().astype(float), b.astype(float)), tol)
    assert sparsa_linear.spsolve(A, b).dtype == b_dtype


def test_solve_accepts_real_matrix_with_complex_rhs():
    """The imaginary part of b survives a real matrix."""
    A, x = build_laplacian(25, 0.5), draw_solution(625) + 1j * draw_solution(625, 1)
    assert_solve_and_spsolve(A, A @ x, x)


@pytest.mark.parametrize("container", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_solve_accepts_every_sparse_format(layout, container):
    """Every SciPy sparse class gives the same solution for a nonsymmetric matrix."""
    A, x = build_convection(8), draw_solution(64)
    assert_solve_and_spsolve(getattr(sp, f"{layout}_{container}")(A), A @ x, x)


# Forms of the right-hand side


def test_spsolve_returns_scipy_shapes():
    """As in SciPy, a list or one column gives a vector and several columns give a matrix."""
    A, X = build_convection(10), draw_solution((100, 3))
    B = A @ X
    assert_close(call_preserving_arguments(sparsa_linear.spsolve, A, B[:, 0].tolist()), X[:, 0])
    assert_close(call_preserving_arguments(sparsa_linear.spsolve, A, B[:, :1].copy()), X[:, 0])
    assert_close(call_preserving_arguments(sparsa_linear.spsolve, A, B), X)
    assert_close(sparsa_linear.spsolve(A, B, permc_spec="NATURAL", use_umfpack=False), X)


def test_spsolve_accepts_sparse_rhs():
    """As in SciPy, one sparse column gives a dense vector and several give a sparse matrix."""
    A, B = build_convection(10), np.zeros((100, 3))
    B[4, 0], B[[17, 80], 2] = 2.0, -1.0
    X = np.linalg.solve(A.toarray(), B)
    assert_close(
        call_preserving_arguments(sparsa_linear.spsolve, A, sp.csc_array(B[:, :1])), X[:, 0]
    )
    solutions = call_preserving_arguments(sparsa_linear.spsolve, A, sp.csc_array(B))
    assert sp.issparse(solutions)
    assert_close(solutions.toarray(), X)


def test_solve_accepts_non_contiguous_rhs():
    """A column of a table or a reversed view is read with its strides."""
    A, X = build_convection(20), draw_solution((400, 4))
    B = np.ascontiguousarray(A @ X)
    assert_solve_and_spsolve(A, B[:, 2], X[:, 2])
    assert_solve_and_spsolve(A, B[::-1, 1].copy()[::-1], X[:, 1])


def test_solve_returns_zero_for_zero_rhs():
    """b = 0 gives x = 0, whatever the initial guess."""
    A, zero = build_convection(20), np.zeros(400)
    assert_solve_and_spsolve(A, np.zeros(400), zero)
    assert_solve(A, np.zeros(400), zero, x0=draw_solution(400))


@pytest.mark.parametrize("n", [0, 1])
def test_solve_accepts_order_zero_and_one(n):
    """A model with no free unknowns, or just one, needs no special case in the caller."""
    assert_solve_and_spsolve(sp.csr_array(-4.0 * np.eye(n)), np.full(n, 3.0), np.full(n, -0.75))


# Invalid input


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("argument_name", ["A", "b"])
def test_solve_rejects_non_finite_input(argument_name, value):
    """One NaN or infinity is reported as such instead of spreading through the solution."""
    A, b = build_laplacian(30), np.ones(900)
    (A.data if argument_name == "A" else b)[-2] = value
    assert_rejected(A, b, r"\bnans?\b|\binf|finite")


@pytest.mark.parametrize("shape", [(24,), (26,), (1, 25)])
def test_solve_rejects_wrong_rhs_shape(shape):
    """A right-hand side of the wrong size is refused, not padded or cut."""
    assert_rejected(build_laplacian(5), np.ones(shape), "shape|dimension|length|size|rows")


@pytest.mark.parametrize("shape", [(7, 5), (5, 7)])
def test_solve_rejects_rectangular_matrix(shape):
    """A matrix that is not square is refused in those words."""
    assert_rejected(sp.csr_array(draw_solution(shape)), np.ones(shape[0]), "square")


# Numerically difficult systems


@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1e20, 1e300])
def test_solve_is_scale_invariant(scale):
    """Multiplying both sides by one number does not change the solution."""
    A, x = build_laplacian(25, 0.5), draw_solution(625)
    assert_solve_and_spsolve(scale * A, scale * (A @ x), x)


def test_solve_handles_negative_definite_matrix():
    """A Laplacian written with the opposite sign is solved just as well."""
    A, x = -build_laplacian(30, 0.2), draw_solution(900)
    assert_solve_and_spsolve(A, A @ x, x)


def test_solve_handles_saddle_point_with_zero_diagonal():
    """Constraints with no diagonal entry are valid in a symmetric system."""
    identity = sp.eye_array(400, format="csr")
    constraints = identity[0:120:2] - identity[399:279:-2]
    A, x = (
        sp.block_array(
            [[None, constraints], [constraints.T, build_laplacian(20, 0.5)]], format="csr"
        ),
        draw_solution(460),
    )
    assert_solve_and_spsolve(A, A @ x, x)


def test_solve_handles_penalty_rows():
    """Boundary values imposed by a 1e30 diagonal do not hide errors in the interior."""
    K, x = build_laplacian(30, 0.2), 2.0 + draw_solution(900)
    A = sp.csr_array(K + sp.diags_array(np.where(np.arange(900) < 30, 1e30, 0.0)))
    assert_solve_and_spsolve(A, A @ x, x)


def test_solve_handles_consistent_neumann_problem():
    """With balanced sources and no fixed node, the solution is right up to a modest constant."""
    A, x = build_graph_laplacian(25, np.ones), draw_solution(625)
    x -= x.mean()
    b = A @ x
    result = call_preserving_arguments(sparsa_linear.solve, A, b, rtol=1e-10)
    assert result.converged is True, result.status
    assert np.linalg.norm(b - A @ result.x) <= 1e-9 * np.linalg.norm(b)
    assert np.linalg.norm(result.x) <= 100 * np.linalg.norm(x)
    assert_close(result.x - result.x.mean(), x)


@pytest.mark.parametrize("spread", [0.0, 0.9])
def test_solve_reports_inconsistent_singular_system(spread):
    """A net source in an insulated domain is reported as a failure."""
    A = build_graph_laplacian(15, lambda count: 1.0 + spread * np.sin(np.arange(count)))
    assert_no_solution(A, 1.0 + draw_solution(225))


# Options and repeated use


def test_solve_accepts_exact_initial_guess():
    """Starting from the solution returns the solution, not 0/0."""
    A, x = build_laplacian(20, 1.0), np.arange(400.0) % 7
    assert_solve(A, A @ x, x, x0=x.copy())


@pytest.mark.parametrize("rtol", [1e-4, 1e-8, 1e-12])
def test_rtol_bounds_the_true_residual(rtol):
    """converged means |b - Ax| <= rtol |b| for the caller's own A, not a preconditioned one."""
    rng = np.random.default_rng(3)
    A = build_graph_laplacian(30, lambda count: 10 ** rng.uniform(0, 4, count)) + sp.eye_array(900)
    A, x = sp.csr_array(A), draw_solution(900)
    b = A @ x
    # The eigenvalues lie in [1, 8e4 + 1], which bounds the forward error.
    solution = assert_solve(A, b, x, tol=1e6 * rtol, rtol=rtol)
    assert np.linalg.norm(b - A @ solution) <= 1.01 * rtol * np.linalg.norm(b)


@pytest.mark.parametrize(
    "A", [build_laplacian(20, 0.2), build_convection(20)], ids=["symmetric", "nonsymmetric"]
)
def test_solve_accepts_linear_operator(A):
    """A matvec is enough: no entries, no transpose and no hint about symmetry."""
    x = draw_solution(400)
    assert_solve(to_operator(A), A @ x, x, rtol=1e-10)


def test_solve_is_thread_safe():
    """Threads solving different systems at once each get their own solution."""

    def solve_one(seed):
        A, x = build_laplacian(16 + seed % 3, 0.5 + seed), draw_solution((16 + seed % 3) ** 2, seed)
        assert_solve_and_spsolve(A, A @ x, x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(solve_one, range(32)))
