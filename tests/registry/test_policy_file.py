import json

import numpy as np
import pytest

from sparsa_registry.policy_file import PolicyFile

POLICY = PolicyFile("chart", "learner", {"unit": 2}, {"a|b.w": np.arange(3.0)}, {"by": "test"})


@pytest.fixture
def path(tmp_path):
    POLICY.save(tmp_path / "p.npz")
    return tmp_path / "p.npz"


def test_policy_file_round_trips(path):
    loaded = PolicyFile.load(path)
    assert vars(loaded) | {"arrays": 0} == vars(POLICY) | {"arrays": 0}
    assert loaded.arrays["a|b.w"].tolist() == [0, 1, 2]


def test_load_rejects_truncated_file(path):
    content = path.read_bytes()
    for length in range(0, len(content), 7):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="damaged"):
            PolicyFile.load(path)


def test_load_rejects_newer_version(path):
    np.savez(path, header=json.dumps({"format": "sparsa-policy", "version": 2}))
    with pytest.raises(ValueError, match="Upgrade"):
        PolicyFile.load(path)


def test_load_never_unpickles(path):
    class PickleDetector:
        def __reduce__(self):
            return path.with_name("unpickled").touch, ()

    np.savez(path, **dict(np.load(path)), detector=np.array([PickleDetector()]))
    with pytest.raises(ValueError, match="not a sparsa policy"):
        PolicyFile.load(path)
    assert not path.with_name("unpickled").exists()


def test_failed_save_keeps_existing_file(path):
    with pytest.raises(ValueError, match="pickle"):
        PolicyFile("other", "learner", {}, {"bad": np.array([{}])}).save(path)
    assert PolicyFile.load(path).flowchart == "chart"
    assert list(path.parent.iterdir()) == [path]
