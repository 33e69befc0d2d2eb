"""Third-party sample files, compared with the expected values in their index."""

import csv
import importlib.util

import pytest
import scipy.sparse as sp

from sparsa_linear import read


@pytest.mark.heavy
def test_every_sample_matches_its_index(shared):
    with (shared / "formats/index.tsv").open() as index:
        samples = list(csv.DictReader(index, delimiter="\t"))
    assert samples
    for sample in samples:
        if "v7.3" in sample["format"] and not importlib.util.find_spec("h5py"):
            continue
        A, b = read(shared / "formats" / sample["file"])
        assert isinstance(A, sp.sparray), sample
        assert (*A.shape, A.nnz) == tuple(int(sample[k]) for k in ("rows", "cols", "nnz")), sample
        assert abs(A).sum() == pytest.approx(float(sample["sum_abs"]), rel=1e-9), sample
        assert (b is not None) == (sample["has_rhs"] == "1"), sample
        assert b is None or len(b) == A.shape[0], sample
