"""A real Prometheus scrapes the demo, and answers every panel and rule."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
import yaml

from tests.deploy.test_files import DEPLOY
from tests.processes import TRODDEN, free_port, until

PANELS = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
ONLY_WITH_A_CLUSTER = {"trodden_cluster_connected"}


@contextmanager
def serving(command, port, ready_path, folder):
    def is_ready():
        assert process.poll() is None, (folder / f"{port}.log").read_text()
        with suppress(httpx.TransportError):
            return http.get(ready_path).is_success

    with (
        (folder / f"{port}.log").open("wb") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
        subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            until(is_ready)
            yield http
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder, demo_port, port = tmp_path_factory.mktemp("monitoring"), free_port(), free_port()
    shutil.copy(DEPLOY / "prometheus/alerts.yml", folder)
    (folder / "read_token").write_text("the demo asks for none")
    config = (DEPLOY / "prometheus/prometheus.yml").read_text()
    config = config.replace("trodden:8080", f"127.0.0.1:{demo_port}").replace("/run/secrets/", "").replace("15s", "1s")
    (folder / "prometheus.yml").write_text(config)
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"]
    with ExitStack() as servers:
        demo_command = [*TRODDEN, "demo", "--http-port", demo_port, "--mqtt-port", free_port()]
        demo = servers.enter_context(serving(demo_command, demo_port, "/readyz", folder))
        http = servers.enter_context(serving(["prometheus", *options], port, "/-/ready", folder))
        demo.post("/v1/streams/fleet/events", json=[{"device": "lost"}])
        demo.get("/v1/streams/fleet/patterns").raise_for_status()
        until(lambda: series(http, "rate(trodden_patterns[1m])"))
        yield http


def series(http, query):
    answer = http.get("/api/v1/query", params={"query": query.replace("$__rate_interval", "1m")}).json()
    assert answer["status"] == "success", answer
    return answer["data"]["result"]


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_a_panel_has_data_with_the_labels_of_its_legend(prometheus, panel):
    for target in panel["targets"]:
        for found in until(lambda: series(prometheus, target["expr"])):  # noqa: B023
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= found["metric"].keys()


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_a_rule_reads_metrics_that_exist_and_is_silent_on_the_demo(prometheus, rule):
    for metric in set(re.findall(r"\b(?:trodden_\w+|up)\b", rule["expr"])) - ONLY_WITH_A_CLUSTER:
        assert series(prometheus, metric), metric
    assert series(prometheus, rule["expr"]) == []


def test_prometheus_has_loaded_the_rules(prometheus):
    def health():
        return [rule["health"] for rule in prometheus.get("/api/v1/rules").json()["data"]["groups"][0]["rules"]]

    until(lambda: health() == ["ok"] * len(RULES))
