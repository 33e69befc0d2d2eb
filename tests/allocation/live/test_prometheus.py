"""`import` and `serve` against a Prometheus on loopback, from `.ci/install-prometheus`."""

import json
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

import pandas as pd
import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from sparsa.cli.root import main

pytestmark = pytest.mark.heavy

POINT_COUNT = 12_000
START_TIME = int(time.time()) - POINT_COUNT - 600
APP_NAME = 'a/"b" c'
QUERIES = {
    "rate": 'demand{app="shop"}',
    "latency": "latency_seconds",
    "ready": "vector(10)",
    "pending": "no_such_metric",
}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch_url(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, timeout=5) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def wait_for_status(url, status):
    deadline = time.monotonic() + 60
    while (response := fetch_url(url))[0] != status:
        assert time.monotonic() < deadline, f"{url} gives {response}"
        time.sleep(0.1)
    return response[1]


@contextmanager
def run_process(*command):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def run_prometheus(directory, port):
    (directory / "prometheus.yml").write_text("global: {}\n")
    with run_process(
        "prometheus",
        f"--config.file={directory}/prometheus.yml",
        f"--storage.tsdb.path={directory}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    ):
        wait_for_status(f"http://127.0.0.1:{port}/-/ready", 200)
        yield


def write_fleet(directory, port, **queries):
    path = directory / "fleet.toml"
    path.write_text(
        f'interval = 1\npool = 50\nprometheus = "http://127.0.0.1:{port}"\n'
        f"[apps.'{APP_NAME}']\nlatency_target = 0.25\npenalty = 80\n"
        + "".join(f"queries.{key} = '{query}'\n" for key, query in (QUERIES | queries).items())
    )
    return str(path)


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    """Yield the port of a Prometheus that holds more points than one query may return."""
    directory, port = tmp_path_factory.mktemp("prometheus"), find_free_port()
    series = {
        'demand{app="shop"}': lambda i: 100 + i / 1000,
        'demand{app="mail"}': lambda i: 5,
        "latency_seconds": lambda i: "NaN" if i % 1000 == 7 else 0.1,
    }
    lines = [
        f"{selector} {value(i)} {START_TIME + i}\n"
        for selector, value in series.items()
        for i in range(POINT_COUNT)
    ]
    (directory / "samples").write_text("".join(lines) + "# EOF\n")
    backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
    subprocess.run(backfill, cwd=directory, check=True, capture_output=True)
    with run_prometheus(directory, port):
        yield port


def run_import(directory, port, **queries):
    range_options = f"--start={START_TIME}", f"--end={START_TIME + POINT_COUNT - 1}"
    arguments = [
        "import",
        write_fleet(directory, port, **queries),
        *range_options,
        f"--output={directory}/log.csv",
    ]
    return CliRunner().invoke(main, ["allocation", *arguments])


def test_import_joins_ranges_and_leaves_unknown_values_empty(tmp_path, port):
    result = run_import(tmp_path, port)
    assert "queries.pending has no data" in result.stderr
    log = pd.read_csv(tmp_path / "log.csv")
    assert log["time"].tolist() == list(range(START_TIME, START_TIME + POINT_COUNT))
    assert log["rate"].tolist() == pytest.approx([100 + i / 1000 for i in range(POINT_COUNT)])
    assert log.index[log["latency"].isna()].tolist() == list(range(7, POINT_COUNT, 1000))
    assert log["pending"].isna().all()
    assert set(log["app"]) == {APP_NAME}
    arguments = ["train", f"{tmp_path}/fleet.toml", f"{tmp_path}/log.csv", f"-o{tmp_path}/p.npz"]
    assert CliRunner().invoke(main, ["allocation", *arguments]).exit_code == 0


@pytest.mark.parametrize(
    ("query", "expected_message"),
    [("demand", "2 series at once"), ("nothing", "has no data"), ("sum(", "parse error")],
)
def test_import_names_invalid_query_and_keeps_existing_log(tmp_path, port, query, expected_message):
    (tmp_path / "log.csv").write_text("old")
    result = run_import(tmp_path, port, rate=query)
    assert result.exit_code == 2
    assert "queries.rate" in result.stderr
    assert expected_message in result.stderr
    assert (tmp_path / "log.csv").read_text() == "old"


def test_serve_returns_counts_while_fresh_and_503_when_stale(tmp_path):
    prometheus_port, port = find_free_port(), find_free_port()
    fleet = write_fleet(tmp_path, prometheus_port, rate="vector(190)", latency="vector(1)")
    base_url = f"http://127.0.0.1:{port}"
    app_url = f"{base_url}/servers/{urllib.request.quote(APP_NAME, safe='')}"
    with run_process(
        sys.executable, "-m", "sparsa", "allocation", "serve", fleet, f"--port={port}"
    ):
        wait_for_status(app_url, 503)
        with run_prometheus(tmp_path, prometheus_port):
            count = json.loads(wait_for_status(app_url, 200))["servers"]
            assert 1 / (20 - 190 / count) < 0.25
            assert json.loads(fetch_url(f"{base_url}/servers")[1])["servers"] == {APP_NAME: count}
            sample = next(
                text_string_to_metric_families(fetch_url(f"{base_url}/metrics")[1])
            ).samples[0]
            assert sample[:3] == ("sparsa_desired_servers", {"app": APP_NAME}, count)
            assert fetch_url(f"{base_url}/servers/other")[0] == 404
        assert "Cannot read Prometheus" in wait_for_status(app_url, 503)
        assert fetch_url(f"{base_url}/metrics")[0] == 503
