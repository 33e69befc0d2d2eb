"""The text formats of hypre, PETSc, Lis, Octave and Abaqus."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sparsa_linear import read

A = np.array([[4, -1.5], [0, 2]])
Z = np.array([[4, -1.5 - 0.5j], [0, 2 + 1j]])
B = np.array([1.5, -3])

HYPRE_RANK_0 = "0 0 0 0\n0 0 4.0e+00\n0 1 -1.5e+00\n"
HYPRE_RANK_1 = "1 1 1 1\n1 1 2.0e+00\n"
HYPRE_VECTOR = "0 1\n0 1.5e+00\n1 -3.0e+00\n"
PETSC_MATRIX = (
    "Mat Object: 1 MPI process\n  type: seqaij\nrow 0: (0, 4.)  (1, -1.5) \nrow 1: (1, 2.) \n"
)
PETSC_VECTOR = "Vec Object: 2 MPI processes\n  type: mpi\nProcess [0]\n1.5\nProcess [1]\n-3.\n"
PETSC_MATLAB_MATRIX = """%Mat Object: 1 MPI process
%  type: seqaij
% Size = 2 2
% Nonzeros = 3
zzz = zeros(3,3);
zzz = [
1 1  4.0e+00
1 2  -1.5e+00
2 2  2.0e+00
];
 Mat_0 = spconvert(zzz);
"""
PETSC_MATLAB_VECTOR = "%Vec Object: 1 MPI process\n%  type: seq\nVec_1 = [\n1.5e+00\n-3.0e+00\n];\n"
LIS_MATRIX = "%%MatrixMarket matrix coordinate real general\n2 2 3 {}\n1 1 4\n1 2 -1.5\n2 2 2\n"
OCTAVE_MATRIX = """# Created by Octave
# name: K
# type: sparse matrix
# nnz: 3
# rows: 2
# columns: 2
1 1 4
1 2 -1.5
2 2 2

# name: n
# type: scalar
2
"""
OCTAVE_VECTOR = "# name: f\n# type: matrix\n# rows: 2\n# columns: 1\n 1.5\n -3\n"


@pytest.fixture
def write_export(tmp_path):
    def write_text(text, newline="\n"):
        path = tmp_path / "export"
        path.write_text(text, newline=newline)
        return path

    return write_text


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "expected_matrix", "expected_rhs"),
    [
        ("0 1 0 1\n0 0 4.0e+00\n0 1 -1.5e+00\n1 1 2.0e+00\n", A, None),
        ("1 2 1 2\n1 1 4.0e+00\n1 2 -1.5e+00\n2 2 2.0e+00\n", A, None),
        ("0 1 0 1\n0 0 4.0 , 0.0\n0 1 -1.5 , -0.5\n1 1 2.0 , 1.0\n", Z, None),
        (HYPRE_RANK_0 + HYPRE_RANK_1, A, None),
        (PETSC_MATRIX + PETSC_VECTOR, A, B),
        (PETSC_MATRIX.replace("-1.5", "-1.5 - 0.5 i").replace("2.)", "2. + 1. i)"), Z, None),
        (
            "Mat Object: 1 MPI process\n  type: seqdense\n4.0e+00 -1.5e+00\n0.0e+00 2.0e+00\n",
            A,
            None,
        ),
        (PETSC_MATLAB_MATRIX + PETSC_MATLAB_VECTOR, A, B),
        (
            PETSC_MATLAB_MATRIX + PETSC_MATLAB_VECTOR.replace("1.5e+00", "1.5 + 2.0i"),
            A,
            B + np.array([2j, 0]),
        ),
        (LIS_MATRIX.format("0 0"), A, None),
        (LIS_MATRIX.format("1 0") + "2 -3\n1 1.5\n", A, B),
        (LIS_MATRIX.format("0 1") + "1 7\n2 8\n", A, None),
        (LIS_MATRIX.format("1 1") + "1 1.5\n2 -3\n1 7\n2 8\n", A, B),
        (OCTAVE_MATRIX + OCTAVE_VECTOR, A, B),
        (
            "# name: Z\n# type: complex matrix\n# rows: 2\n# columns: 2\n"
            " (4,0) (-1.5,-0.5)\n (0,0) (2,1)\n",
            Z,
            None,
        ),
    ],
)
def test_system_is_read(text, expected_matrix, expected_rhs, newline, write_export):
    matrix, rhs = read(write_export(text, newline))
    assert_array_equal(matrix.toarray(), expected_matrix)
    assert_array_equal(rhs, expected_rhs)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        HYPRE_VECTOR,
        "0 0\n0 1.5e+00\n1 1\n1 -3.0e+00\n",
        PETSC_VECTOR,
        PETSC_MATLAB_VECTOR,
        "%%MatrixMarket vector coordinate real general\n2\n1 1.5\n2 -3\n",
        OCTAVE_VECTOR,
    ],
)
def test_vector_is_read(text, newline, write_export):
    assert_array_equal(read("gallery:poisson1d:2", write_export(text, newline))[1], B)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HYPRE_RANK_0, "Concatenate the files of all ranks"),
        ("2 2 2 2\n2 2 1.0e+00\n", "must start at 0"),
        (HYPRE_VECTOR.replace("0 1\n", "0 2\n"), "truncated"),
        (PETSC_MATRIX.replace("seqaij", "seqsbaij"), "omits its lower triangle"),
        (PETSC_MATRIX[:-4], "line 4"),
        (PETSC_MATRIX.replace("row 1", "row 2"), "line 4"),
        (PETSC_MATLAB_MATRIX.partition("];")[0], "truncated"),
        ("Mat Object: 1 MPI process\n  type: seqaij\n", "no values"),
        (LIS_MATRIX.format("1 0") + "1 1.5\n", "truncated"),
        (OCTAVE_MATRIX.replace("2 2 2\n", ""), "truncated"),
        (OCTAVE_VECTOR.replace("matrix", "diagonal matrix"), "save -v7"),
        ("1 1 1 1 4.5\n2 1 2 1 3.5\n", "Add :dense or :abaqus"),
    ],
)
def test_incomplete_export_is_rejected(text, message, write_export):
    with pytest.raises(ValueError, match=message):
        read(write_export(text))


@pytest.mark.parametrize("size", [3, 6])
@pytest.mark.parametrize("storage", ["lower", "upper", "unsymmetric"])
def test_abaqus_equations_are_ordered_by_node_and_dof(size, storage, write_export):
    """With `size` 3, one triangle has five entries, and so the shape of a dense matrix."""
    labels = ["-1,1", "2,1", "2,3", "10,1", "10,2", "10,11"]
    expected = np.diag(np.arange(2.0, size + 2)) - np.eye(size, k=1) - np.eye(size, k=-1)
    if storage == "unsymmetric":
        expected[0, 1] = 7
    stored = {"lower": np.tril, "upper": np.triu, "unsymmetric": np.copy}[storage](expected)
    text = "".join(
        f"{labels[i]}, {labels[j]}, {stored[i, j]: .15e}\n" for i, j in np.argwhere(stored)
    )
    assert_array_equal(read(write_export(text))[0].toarray(), expected)
    assert_array_equal(
        read(f"{write_export(text.replace(',', ' '))}:abaqus")[0].toarray(), expected
    )
