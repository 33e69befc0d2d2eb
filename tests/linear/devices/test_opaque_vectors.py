"""Krylov methods and verification run on vectors that only their `VectorSpace` can read."""

import inspect

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from support.extended_precision import measure_entry_errors, measure_error, solve_exactly
from support.networks import build_coupled_grids, build_neumann_matrix

from sparsa import Action, discover, list_options
from sparsa_linear.core.protocols import (
    NullSpace,
    Operator,
    Preconditioner,
    RightHandSide,
    VectorSpace,
)
from sparsa_linear.operators.csr_matrix import build_matrix
from sparsa_linear.operators.setup import Setup
from sparsa_linear.verification.correction_loop import solve_column
from sparsa_linear.verification.correctors import Corrector
from sparsa_linear.verification.criteria import FULL_ACCURACY, build_error_bound_criterion
from sparsa_linear.verification.monitor import Monitor
from sparsa_linear.verification.probes import ProbeCache
from sparsa_linear.verification.state import ColumnState
from sparsa_linear.verification.status import Grade

METHODS = {
    option.text: option.function
    for action in discover().every(Action)
    if ".actions.krylov." in str(action.target)
    for option in list_options(action)
}
ERROR_BOUND = build_error_bound_criterion(1e-8)


class OpaqueVector:
    """It has no arithmetic, length, index or conversion to an array."""

    __slots__ = ("_array",)
    __array_ufunc__ = None

    def __init__(self, array):
        self._array = array

    def __array__(self, *arguments, **options):
        raise TypeError("an opaque vector was converted to an array")


class OpaqueBasis:
    def __init__(self, array):
        self._array = array

    def __getitem__(self, index):
        return OpaqueVector(self._array[index])

    def __setitem__(self, index, vector):
        self._array[index] = vector._array


def wrap(value):
    if isinstance(value, np.ndarray):
        return OpaqueVector(value) if value.ndim == 1 else OpaqueBasis(value)
    return tuple(map(wrap, value)) if type(value) is tuple else value


def unwrap(value):
    return value._array if isinstance(value, OpaqueVector | OpaqueBasis) else value


def wrap_function(function):
    return lambda *arguments: wrap(function(*map(unwrap, arguments)))


class ProtocolProxy:
    """Exposes only the members of `protocol`, with opaque vectors in place of arrays."""

    def __init__(self, target, protocol):
        self._target = target
        self._names = {*vars(protocol), *inspect.get_annotations(protocol)}

    def __getattr__(self, name):
        assert name in self._names, f"{name} is not in the protocol"
        value = getattr(self._target, name)
        if name in ("domain", "range"):
            return ProtocolProxy(value, VectorSpace)
        if name == "null_space":
            return value and ProtocolProxy(value, NullSpace)
        return wrap_function(value) if callable(value) else wrap(value)


def solve_opaquely(A, b, method, criterion):
    """Solve by `method` with Jacobi's preconditioner, or by refinement on a dense inverse."""
    operator = ProtocolProxy(build_matrix(A), Operator)
    if method is None:
        inverse = np.linalg.inv(A.toarray())
        M, monitor = Preconditioner(wrap_function(inverse.dot), exact=True), None
    else:
        apply = wrap_function(lambda r: r / A.diagonal().real)
        M, monitor = Preconditioner(apply, adjoint=apply), Monitor(method, None, [], 20_000)
    setup = Setup((), operator, M, None, 0.0)
    corrector = Corrector(operator.domain, setup, M, monitor, operator.null_space)
    column = RightHandSide(wrap(b), np.linalg.norm(b), 0)
    steps = solve_column(
        ColumnState(operator, column, criterion, corrector, ProbeCache(), []), None
    )
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        outcome = stop.value
    assert isinstance(outcome.iterate.x, OpaqueVector)
    return outcome, unwrap(outcome.iterate.x)


@pytest.mark.parametrize("criterion", [ERROR_BOUND, FULL_ACCURACY], ids=["bound", "full"])
@pytest.mark.parametrize("kind", ["real symmetric", "complex hermitian"])
@pytest.mark.parametrize("method_name", [*METHODS, None])
def test_method_solves_on_opaque_vectors(method_name, kind, criterion, system):
    A, b, expected = system(kind)
    outcome, x = solve_opaquely(A, b.astype(A.dtype), METHODS.get(method_name), criterion)
    assert (outcome.grade, outcome.failure) == (Grade.SOLVED, None)
    assert measure_error(x, expected) < (1e-6 if criterion is ERROR_BOUND else 1e-14)


@pytest.mark.parametrize("method_name", ["cg", None])
@pytest.mark.parametrize("is_m_matrix", [True, False])
@pytest.mark.parametrize("conductance", [2**-10, 2**-20])
def test_probe_bounds_the_error_on_opaque_vectors(method_name, is_m_matrix, conductance):
    A = build_coupled_grids((6, 6), chain_length=8, sink=1, conductance=conductance)
    signs = np.where(np.arange(A.shape[0]) % 3 == 0, 1.0 if is_m_matrix else -1.0, 1.0)
    A = sp.csr_array(sp.diags_array(signs) @ A @ sp.diags_array(signs))
    outcome, x = solve_opaquely(A, A @ signs, METHODS.get(method_name), ERROR_BOUND)
    assert measure_error(x, signs) <= outcome.error < 1e-3


def test_decaying_solution_is_resolved_on_opaque_vectors():
    A, b = build_neumann_matrix((200,)) + sp.eye_array(200), np.eye(200)[0]
    _, x = solve_opaquely(A, b, METHODS["cg"], FULL_ACCURACY)
    assert measure_entry_errors(x, solve_exactly(A, b)).max() < 1e-13


def test_null_space_is_projected_on_opaque_vectors():
    A, expected = build_neumann_matrix((7, 7)), np.linspace(-1, 1, 49)
    outcome, x = solve_opaquely(A, A @ expected + 1e-11, METHODS["cg"], ERROR_BOUND)
    assert outcome.grade is Grade.NOT_UNIQUE
    assert_allclose(x, expected, atol=1e-6)


def test_inconsistency_is_described_on_opaque_vectors():
    scales = sp.diags_array(np.linspace(1, 2, 25))
    A = sp.csr_array(scales @ build_neumann_matrix((5, 5)) @ scales)
    outcome, _ = solve_opaquely(A, np.ones(25), None, ERROR_BOUND)
    assert "25 of 25 equations conflict" in str(outcome.failure)
