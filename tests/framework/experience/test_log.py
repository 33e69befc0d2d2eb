"""Reading and appending to the experience log."""

import pytest
from support.toy_environment import FIXTURE_DIRECTORY, get_first_route, train_on_distances

from sparsa import (
    ExperienceLog,
)


def test_log_skips_truncated_line_and_appends(training_log, tmp_path):
    traces = training_log.read("journey")
    log = ExperienceLog(tmp_path / "cut.jsonl")
    content = training_log.path.read_bytes()
    log.path.write_bytes(content[: content.rindex(b'"steps"')])
    log.append(traces[:2], "journey")
    assert log.read("journey") == traces[:-1] + traces[:2]
    assert log.read("another flowchart") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2", "not a sparsa experience log"),
        ('{"a": 1}', "not a sparsa experience log"),
        ('{"format": "sparsa-experience", "version": 3}', "Upgrade"),
    ],
)
def test_log_rejects_other_formats(text, message, tmp_path):
    (tmp_path / "log.jsonl").write_text(text)
    with pytest.raises(ValueError, match=message):
        ExperienceLog(tmp_path / "log.jsonl").read("journey")


@pytest.mark.parametrize("version", [1, 2])
def test_log_of_each_version_resumes_training(version, tmp_path):
    text = (FIXTURE_DIRECTORY / f"log-{version}.jsonl").read_text()
    (tmp_path / "p.jsonl").write_text(text)
    result = train_on_distances([1, 2, 4, 30, 60, 100], tmp_path / "p.npz")
    assert result.log.read_text() == text
    assert [get_first_route(result.policy, distance) for distance in (2, 60)] == [
        "drive",
        "buy > fly",
    ]
