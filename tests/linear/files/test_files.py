"""Binary formats, Matrix Market and Harwell-Boeing, compared with the matrix that was encoded."""

import bz2
import gzip
import io
import lzma
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from sparsa_linear import read
from sparsa_linear.files import matrix_market

A = np.array(
    [[4, 0, -1.5, 0, 0], [0, 250, 0, 0, 1], [0.125, 0, 3, 0, 0], [0, 0, 0, 2, 0], [0, 7, 0, 0, 9]]
)
Z = A + 0.5j * A.T
B = np.array([1.5, -2.25, 0.0625, 400, 5])
# Only the version bytes identify 7.3. Some MATLAB releases write another version in the text.
MATLAB_7_3_HEADER = b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\2IM"
BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(content, name="file"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def serialise(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def assert_reads(path, matrix, b=None, rhs=None):
    actual, actual_b = read(path, rhs)
    assert isinstance(actual, sp.sparray)
    assert_array_equal(actual.toarray(), matrix)
    assert (actual_b is None) == (b is None)
    assert_array_equal(actual_b, b)


def get_read_error(path, rhs=None):
    with pytest.raises(ValueError, match=r"^Cannot read [^\n]*\.$") as error:
        read(path, rhs)
    return str(error.value)


def encode_matrix_market(matrix, **options):
    return serialise(scipy.io.mmwrite, matrix, **options)


def encode_petsc(matrix, b, index=">i4", scalar=None):
    S, scalar = sp.csr_array(matrix), scalar or (">c16" if np.iscomplexobj(matrix) else ">f8")
    parts = [
        ([1211216, *S.shape, S.nnz, *np.diff(S.indptr), *S.indices], index),
        (S.data, scalar),
        ([1211214, len(b)], index),
        (b, scalar),
    ]
    return b"".join(np.array(values, kind).tobytes() for values, kind in parts)


def encode_harwell_boeing(kind, matrix, b=None):
    """Return a file with adjacent fields, D exponents and a scale factor."""
    S = sp.csc_array(matrix)

    def format_records(fields, count):
        return ["".join(fields[k : k + count]) for k in range(0, len(fields), count)]

    def format_reals(values):
        return format_records([f"{v:12.5E}".replace("E", "D") for v in values.view(float)], 3)

    body = [
        format_records([f"{p + 1:2}" for p in S.indptr], 4),
        format_records([f"{i + 1}" for i in S.indices], 7),
        [] if kind[0] == "P" else format_reals(S.data),
        [] if b is None else format_reals(b.astype(S.dtype)),
    ]
    counts = [sum(map(len, body)), *map(len, body)]
    header = [
        f"{'A title':72}KEY",
        "".join(f"{count:14}" for count in counts),
        f"{kind:14}" + "".join(f"{count:14}" for count in (*S.shape, S.nnz, 0)),
        f"{'(4I2)':16}{'(7I1)':16}{'(1P,3D12.5)':20}(1P3D12.5)",
        *([] if b is None else [f"{'F':14}{1:14}{0:14}"]),
    ]
    return "".join(f"{line}\n" for part in (header, *body) for line in part).encode()


def encode_matlab_hdf5(variables, modify=None):
    def to_compound(values):
        values = np.ascontiguousarray(values)
        return (
            values.view([("real", float), ("imag", float)]) if values.dtype == complex else values
        )

    h5py = pytest.importorskip("h5py")
    with h5py.File("made.mat", "w", userblock_size=512) as file:
        for name, value in variables.items():
            if sp.issparse(value):
                file[f"{name}/data"] = to_compound(value.data)
                file[f"{name}/ir"] = value.indices.astype("u8")
                file[f"{name}/jc"] = value.indptr.astype("u8")
                file[name].attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            else:
                file[name] = to_compound(np.atleast_2d(value.T))
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
        if modify:
            modify(file)
    return MATLAB_7_3_HEADER.ljust(512) + Path("made.mat").read_bytes()[512:]


def encode_tar(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def encode_suitesparse(M, b):
    members = {"m/m.mtx": sp.coo_array(M), "m/m_b.mtx": b[:, None], "m/m_x.mtx": 2 * b[:, None]}
    return encode_tar(
        {name: encode_matrix_market(array) for name, array in members.items()}
        | {"m/m.txt": b"Notes"}
    )


def encode_triplets(M, base=1):
    S = sp.coo_array(M)
    values = S.data.view(float).reshape(S.nnz, -1)
    return serialise(np.savetxt, np.column_stack((S.row + base, S.col + base, values)))


def encode_matlab(variables, **options):
    return serialise(scipy.io.savemat, variables, **options)


MATRIX_ENCODERS = {
    "coordinates": lambda M: encode_matrix_market(sp.coo_array(M)),
    "array": encode_matrix_market,
    "gzip": lambda M: gzip.compress(encode_matrix_market(sp.coo_array(M))),
    "bzip2": lambda M: bz2.compress(encode_matrix_market(sp.coo_array(M))),
    "xz": lambda M: lzma.compress(encode_matrix_market(sp.coo_array(M))),
    "npy": lambda M: serialise(np.save, M),
    "triplets from 1": encode_triplets,
    "triplets from 0": lambda M: encode_triplets(M, 0),
    "csv": lambda M: serialise(np.savetxt, M, delimiter=","),
} | {
    f"{kind} npz": lambda M, kind=kind: serialise(sp.save_npz, sp.csr_matrix(M).asformat(kind))
    for kind in ("csr", "csc", "coo", "dia", "bsr")
}
SYSTEM_ENCODERS = {
    "petsc": encode_petsc,
    "petsc64": lambda M, b: encode_petsc(M, b, ">i8"),
    "boeing": lambda M, b: encode_harwell_boeing("CUA" if np.iscomplexobj(M) else "RUA", M, b),
    "matlab": lambda M, b: encode_matlab({"A": sp.csc_array(M), "b": b, "note": "text", "n": 5}),
    "matlab struct": lambda M, b: encode_matlab(
        {"Problem": {"A": sp.csc_array(M), "Zeros": sp.csc_array(M.T), "b": b[:, None]}},
        do_compression=True,
    ),
    "matlab 7.3": lambda M, b: encode_matlab_hdf5({"Problem/A": sp.csc_array(M), "Problem/b": b}),
    "matlab 7.3 dense": lambda M, b: encode_matlab_hdf5({"K": M, "f": b}),
    "savez": lambda M, b: serialise(np.savez, A=M, b=b),
    "tar": encode_suitesparse,
    "tar.gz": lambda M, b: gzip.compress(encode_suitesparse(M, b)),
}


def encode_sample(name, M=A):
    return MATRIX_ENCODERS[name](M) if name in MATRIX_ENCODERS else SYSTEM_ENCODERS[name](M, B)


@pytest.mark.parametrize("M", [A, Z], ids=["real", "complex"])
@pytest.mark.parametrize("name", MATRIX_ENCODERS | SYSTEM_ENCODERS)
def test_format_is_detected_regardless_of_extension(name, M):
    assert_reads(
        write_file(encode_sample(name, M), "misnamed.mat"),
        M,
        B if name in SYSTEM_ENCODERS else None,
    )


@pytest.fixture(params=["small", "large"])
def write_padded(request, monkeypatch):
    """Return a writer of 2 × 2 entries, padded with zeros in one case to reach the fast path."""
    zero_count = 0 if request.param == "small" else 300
    monkeypatch.setattr(matrix_market, "MIN_FAST_PATH_SIZE", 1500)

    def write_entries(lines, kind="real general", count=None, end="\n"):
        zero = "2 1" + " 0" * {"real": 1, "integer": 1, "complex": 2}[kind.split()[0]]
        count = 2 * zero_count + (count or len(lines))
        header = [f"%%MatrixMarket matrix coordinate {kind}", f"2 2 {count}"]
        return write_file(
            end.join([*header, *[zero] * zero_count, *lines, *[zero] * zero_count, ""])
        )

    return write_entries


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n\n", "\n% note\n"])
@pytest.mark.parametrize("entry", ["1 1 150", "+1 1 +1.5D+02", "1\t1\t1.5d2", "1.0 1.0 .15E3 % a"])
def test_matrix_market_accepts_entry_spellings(entry, end, write_padded):
    assert_reads(write_padded([entry, "2 2 1"], end=end), [[150, 0], [0, 1]])


@pytest.mark.parametrize(
    "entry",
    ["1 1 1,5", "1 1 1.5 2", "1 1 1.5x", "1 1 1.5.2", "1 1 1e", "1 1.5", "1 1-3", "1 1 1\x01"],
)
def test_matrix_market_rejects_lines_that_scipy_misreads(entry, write_padded):
    path = write_padded(["2 2 1", entry, "2 2 1"])
    line = Path(path).read_text().split("\n").index(entry) + 1
    assert f"line {line} is {entry!r}" in get_read_error(path)


def test_matrix_market_validates_header(write_padded):
    assert_reads(write_padded(["1 1 1.5", "2 2 1e3"], "integer general"), [[1.5, 0], [0, 1000]])
    assert "in row 3" in get_read_error(write_padded(["3 1 1"]))
    assert "in column 0" in get_read_error(write_padded(["1 0 1"]))
    assert "truncated at line" in get_read_error(write_padded(["1 1 1"], count=2))
    assert "follow" in get_read_error(write_padded(["1 1 1", "2 2 1"], count=1))
    assert "lists both" in get_read_error(write_padded(["1 2 1", "2 1 1"], "real symmetric"))
    assert "diagonal" in get_read_error(write_padded(["1 1 1"], "real skew-symmetric"))


def test_fast_path_is_used_only_for_valid_lines(monkeypatch):
    monkeypatch.setattr(matrix_market, "MIN_FAST_PATH_SIZE", 0)
    monkeypatch.setattr(matrix_market, "_parse_body", lambda *_: {"A": np.ones(1)})
    S = sp.random_array((40, 40), density=0.2, rng=0) * -1e-7
    text = encode_matrix_market(S)
    for variant in text, text.rstrip(), text.replace(b"\n", b"\r\n"), text.rstrip() + b" ":
        assert_reads(write_file(variant), S.toarray())
    assert_reads(write_file(text, "unpacked.mtx.gz"), S.toarray())
    assert_reads(write_file(gzip.compress(text)), S.toarray())
    for offset in [*range(70, len(text), 37), len(text) - 2, len(text) - 1]:
        assert read(write_file(text[:offset] + b"," + text[offset + 1 :]))[0].shape == (1, 1)


@pytest.mark.parametrize(
    ("symmetry", "code", "M"),
    [
        ("symmetric", "RSA", A + A.T),
        ("skew-symmetric", "RZA", A - A.T),
        ("hermitian", "CHA", Z + Z.conj().T),
        ("symmetric", "CSA", Z + Z.T),
    ],
)
def test_symmetry_is_expanded(symmetry, code, M):
    for layout in sp.coo_array(M), M:
        assert_reads(write_file(encode_matrix_market(layout, symmetry=symmetry)), M)
    assert_reads(write_file(encode_harwell_boeing(code, np.tril(M))), M)


def test_read_parses_patterns_vectors_and_scipy_harwell_boeing():
    assert_reads(write_file(encode_matrix_market(sp.coo_array(A), field="pattern")), A != 0)
    assert_reads(write_file(encode_harwell_boeing("PUA", A)), A != 0)
    assert_reads(
        write_file("%%MatrixMarket vector coordinate real general\n2 1\n2 7\n"), [[0], [7]]
    )
    scipy.io.hb_write("A.rua", sp.csc_array(A / 3))
    assert_reads("A.rua", A / 3)
    assert "unassembled" in get_read_error(write_file(encode_harwell_boeing("RUE", A)))


@pytest.mark.parametrize(
    ("field", "value"), [(b" 4.00000D 01", 40), (b" 4.00000-101", 4e-101), (b"    4.000000", 0.4)]
)
def test_harwell_boeing_follows_fortran_number_rules(field, value):
    """The last has no exponent, so the format's 1P divides it by ten."""
    assert (
        read(write_file(encode_harwell_boeing("RUA", A).replace(b" 4.00000D+00", field)))[0][0, 0]
        == value
    )


@pytest.mark.parametrize(
    "encode",
    [
        encode_matlab,
        encode_matlab_hdf5,
        lambda v: serialise(np.savez, **v),
        lambda v: encode_tar(
            {f"{k}.mtx": encode_matrix_market(M.reshape(5, -1)) for k, M in v.items()}
        ),
    ],
)
def test_multiple_arrays_require_a_selector(encode):
    write_file(encode({"K": A, "M": A.T, "u": 2 * B, "v": B}), "model")
    assert "any of K, M could be the matrix. Pass one, as in model:K" in get_read_error("model")
    assert "as in model:u" in get_read_error("model:M", "model")
    assert "Choose from: K, M, u, v" in get_read_error("model:C")
    assert_reads("model:M", A.T)
    assert_reads("model:K", A, B, "model:v")


@pytest.mark.parametrize(
    "name", [n for n in MATRIX_ENCODERS | SYSTEM_ENCODERS if "triplets" not in n and n != "csv"]
)
def test_truncation_is_reported_with_its_location(name):
    content = encode_sample(name)
    end = content.index(b"m/m_b.mtx") + 560 if name == "tar" else len(content) * 4 // 5
    message = get_read_error(write_file(content[:end]))
    assert "truncated" in message or "must be" in message
    assert "line " in message or "byte" in message


@pytest.mark.parametrize("name", [n for n in MATRIX_ENCODERS | SYSTEM_ENCODERS if "7.3" not in n])
def test_corruption_gives_a_valid_matrix_or_a_one_line_error(name):
    rng, content = np.random.default_rng(0), encode_sample(name)
    unpadded_size = len(content.rstrip(b"\0"))
    patches = b"\0", b"\xff\xff\xff\x7f", b"-", b"9", b"99999999999", b"\n", b" ", b",", b"\x0e"
    for _ in range(150):
        data, offset = bytearray(content), rng.integers(unpadded_size)
        patch = patches[rng.integers(len(patches))] if rng.random() < 0.6 else rng.bytes(1)
        data[offset : offset + rng.choice([len(patch), 0, unpadded_size], p=[0.8, 0.1, 0.1])] = (
            patch
        )
        try:
            actual, _ = read(write_file(data))
        except ValueError:
            get_read_error("file")
            continue
        if max(actual.shape) < 10**6:
            actual.tocsr().check_format()


def test_tar_truncated_between_members_is_rejected():
    content = encode_sample("tar")
    assert "after m/m.mtx" in get_read_error(write_file(content[: content.index(b"m/m_b.mtx")]))


@pytest.mark.parametrize("kind", ["csr", "csc", "bsr"])
@pytest.mark.parametrize(
    "corruption",
    [{"indices": [0, 9]}, {"indices": [0, -1]}, {"indptr": [0, 9, 2]}, {"indptr": [0, 9, 0]}],
)
def test_npz_indices_are_validated(kind, corruption):
    valid_arrays = dict(np.load(write_file(serialise(sp.save_npz, sp.eye_array(2, format=kind)))))
    get_read_error(write_file(serialise(np.savez, **valid_arrays | corruption)))


class PickleProbe:
    def __reduce__(self):
        return Path("unpickled").touch, ()


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_nothing_is_unpickled(save):
    assert "pickled" in get_read_error(write_file(serialise(save, np.array([PickleProbe()]))))
    assert not Path("unpickled").exists()


def test_hdf5_external_files_are_not_opened():
    h5py = pytest.importorskip("h5py")
    write_file(encode_matlab_hdf5({"A": A}), "other.mat")

    def add_external_link(file):
        file["A"] = h5py.ExternalLink("other.mat", "A")

    def add_external_storage(file):
        file.create_dataset("A", (5, 5), float, external=[("other.mat", 0, 200)])
        file["A"].attrs["MATLAB_class"] = np.bytes_("double")

    assert "holds no numeric array" in get_read_error(
        write_file(encode_matlab_hdf5({}, add_external_link))
    )
    assert "stored in an external file" in get_read_error(
        write_file(encode_matlab_hdf5({}, add_external_storage))
    )


def test_oversized_hdf5_dataset_is_rejected():
    def add_huge_dataset(file):
        file.create_dataset("A", (10**6, 10**6), float, chunks=(100, 100))
        file["A"].attrs["MATLAB_class"] = np.bytes_("double")

    path = write_file(encode_matlab_hdf5({}, add_huge_dataset))
    assert "a third of the free memory" in get_read_error(path)


def test_missing_h5py_is_reported_with_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "pip install h5py" in get_read_error(write_file(MATLAB_7_3_HEADER))


@pytest.mark.parametrize(
    "M",
    [Z, A * np.exp(0.3j), A + 1j * np.eye(5, k=1), np.arange(1, 26).reshape(5, 5) / 7 + 0j],
    ids=["short decimals", "phase", "imaginary entries", "no imaginary part"],
)
def test_complex64_petsc_requires_its_scalar_type(M):
    path = write_file(encode_petsc(M, B, scalar=">c8"))
    assert "Add :complex64 or :float64" in get_read_error(path)
    assert_reads(f"{path}:complex64", M.astype(np.complex64), B)
    assert_reads(f"{path}:complex64", M.astype(np.complex64), B, f"{path}:complex64")


def test_float32_petsc_requires_its_scalar_type():
    path = write_file(encode_petsc(A, B, scalar=">f4"))
    assert "add :float32" in get_read_error(path)
    assert_reads(f"{path}:float32", A, B)


@pytest.mark.parametrize("scale", [0.01, 1 / 3, np.pi, 2.0**-20, 1e30, 1e-30])
def test_float64_petsc_is_not_mistaken_for_complex64(scale):
    assert_reads(write_file(encode_petsc(scale * A, B)), scale * A, B)


@pytest.mark.parametrize(
    ("specification", "records"),
    [
        ("(1X,2E8.1)", [" -1.5E+00-2.5E+00", " -3.5E+00"]),
        ("(2(1X,E8.1))", [" -1.5E+00 -2.5E+00", " -3.5E+00"]),
        ("(1P,2(D8.1,1X))", ["-1.5D+00 -2.5D+00", "-3.5D+00"]),
        ("(2X,1P3E8.1)", ["  -1.5E+00-2.5E+00-3.5E+00"]),
        ("(E8.1,1X,2E8.1)", ["-1.5E+00 -2.5E+00-3.5E+00"]),
        ("(1X,E8.1,(E8.1))", [" -1.5E+00-2.5E+00", "-3.5E+00"]),
    ],
)
def test_harwell_boeing_formats_may_skip_columns(specification, records):
    header = ["Title", "4 1 1 2", "RUA 3 3 3 0", f"(1X,4I1) (3(1X,I1)) {specification}"]
    path = write_file("\n".join([*header, " 1234", " 1 2 3", *records, ""]))
    assert_reads(path, np.diag([-1.5, -2.5, -3.5]))


def build_oversized_files():
    shape = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    npy = serialise(np.lib.format.write_array_header_1_0, shape)
    with zipfile.ZipFile(npz := io.BytesIO(), "w") as archive:
        archive.writestr("A.npy", npy)
    with zipfile.ZipFile(oversized_npz := io.BytesIO(), "w") as archive:
        archive.writestr("A.npy", npy)
        archive.getinfo("A.npy").file_size = 10**13
    compressed = zlib.compress(struct.pack("<II", 14, 2**32 - 8))
    return [
        (f"{BANNER}5 5 {10**12}\n1 1 1\n", "1,000,000,000,000 entries"),
        (f"{BANNER}5 5 {10**9}\n" + "1 1 1\n" * 200_000, "truncated"),
        (f"{BANNER}{10**9} {10**9} 1\n1 1 1\n", "a third of the free memory"),
        (f"{BANNER.replace('coordinate', 'array')}40000 40000\n1\n", "truncated"),
        ("1 1 1.5\n1000000000000 1 1\n", "Each must be from 0 to"),
        (encode_harwell_boeing("RUA", A).replace(b"         9  ", b"2000000000  "), "truncated"),
        (np.array([1211216, 5, 5, 10**12], ">i8").tobytes(), "Each must be from 0 to"),
        (npy, "truncated"),
        (npz.getvalue(), "truncated"),
        (oversized_npz.getvalue(), "a third of the free memory"),
        (
            encode_matlab({})[:128] + struct.pack("<II", 15, len(compressed)) + compressed,
            "a third of the free",
        ),
        (gzip.compress(bytes(1 << 22)) * 2000, "expands beyond the limit"),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_oversized_declarations_are_rejected_within_two_gibibytes():
    code = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
from sparsa_linear import read
for path in sys.argv[1:]:
    try:
        print(read(path)[0].shape)
    except ValueError as error:
        print(error)
"""
    contents, messages = zip(*build_oversized_files(), strict=True)
    paths = [write_file(content, f"oversized{k}") for k, content in enumerate(contents)]
    run = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    assert not run.stderr
    for message, line in zip(messages, run.stdout.splitlines(), strict=True):
        assert message in line
