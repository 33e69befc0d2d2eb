"""The disk cache of compiled kernels."""

import importlib.util
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numba
import pytest
from numba.core.caching import CacheImpl

IMPORT_LINE = "from sparsa import kernel\n"
CALLER_SOURCE = IMPORT_LINE + "from mine.callee import inner\n@kernel\ndef outer(): return inner()"


def test_kernel_recompiles_after_callee_changes(tmp_path):
    package = tmp_path / "mine"
    package.mkdir()
    (package / "caller.py").write_text(CALLER_SOURCE)
    for value in 1, 22:
        (package / "callee.py").write_text(IMPORT_LINE + f"@kernel\ndef inner(): return {value}")
        command = sys.executable, "-c", "from mine.caller import outer; print(outer())"
        assert int(subprocess.check_output(command, cwd=tmp_path)) == value


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Return a function that imports one kernel afresh, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "doubling.py"
    source.write_text(IMPORT_LINE + "@kernel\ndef double(x): return 2 * x")

    def load():
        spec = importlib.util.spec_from_file_location("doubling", source)
        monkeypatch.setitem(
            sys.modules, "doubling", module := importlib.util.module_from_spec(spec)
        )
        spec.loader.exec_module(module)
        return module.double

    return load


@contextmanager
def limit_file_size(byte_count):
    """Make writes beyond `byte_count` fail, as on a full disk."""
    original = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, original[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original)


def flip_middle_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "corrupt", [lambda content: b"", lambda content: content[:-20], flip_middle_byte]
)
def test_cache_replaces_corrupt_file(load_kernel, tmp_path, suffix, corrupt):
    load_kernel()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(corrupt(path.read_bytes()))
    for expected_hit_count in 0, 1:
        double = load_kernel()
        assert double(21) == 42
        assert double.stats.cache_hits.total() == expected_hit_count


def test_cache_ignores_full_disk(load_kernel, tmp_path):
    double = load_kernel()
    with limit_file_size(0):
        assert double(21) == 42
    assert list(tmp_path.rglob("*.nb*")) == []


def test_cache_rejects_data_of_other_signature(load_kernel, tmp_path):
    load_kernel()(1)
    (index_path,) = tmp_path.rglob("*.nbi")
    index_size = index_path.stat().st_size
    index_path.unlink()
    double = load_kernel()
    with limit_file_size(2 * index_size):
        double(0.25)
    assert index_path.exists()
    assert load_kernel()(0.25) == 0.5


def test_cache_ignores_unusable_directory(load_kernel, tmp_path):
    double = load_kernel()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()  # Permissions would not stop the superuser.
    assert double(21) == 42


def test_kernel_runs_without_writable_directory(load_kernel, monkeypatch):
    def refuse(_):
        raise PermissionError

    for locator in CacheImpl._locator_classes:
        monkeypatch.setattr(locator, "ensure_cache_path", refuse)
    double = load_kernel()
    assert (double(21), double.stats.cache_path) == (42, None)
