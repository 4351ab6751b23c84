"""The real product, started from what Helm renders, on a real broker and watched by a real Prometheus."""

import json
import math
import shutil
import socket
import subprocess
from contextlib import contextmanager

import kubernetes_validate
import psutil
import pytest
import yaml

from stream_rec.metrics.catalogue import METRICS, PREFIX
from stream_rec.simulator import Shop
from tests.support.broker import eventually, free_ports
from tests.support.kubernetes import CHARTS, LEAST, REPLICAS, TRAINER, Pod, helm, render
from tests.support.outcomes import TABLE, site_events
from tests.support.programs import program
from tests.support.s3 import BUCKET, s3_options, s3_server
from tests.support.service import FIRST_COMPILE_SECONDS, get, message, messages, metric
from tests.support.serving import client_for, status_of

DASHBOARD = json.loads((CHARTS / "stream-rec/files/dashboard.json").read_text())


def wait_for(process, address, path):
    eventually(lambda: process.poll() is not None or status_of(address, path) == 200, FIRST_COMPILE_SECONDS)
    assert process.poll() is None


@contextmanager
def started(pod):
    """Gives a client that holds the chart's token, once every probe passes."""
    with pod.running() as process:
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            wait_for(process, *pod.probe(probe))
        token = {"Authorization": f"Bearer {pod.secrets['rec-stream-rec']['token']}"}
        with client_for(pod.address("http"), headers=token) as client:
            yield client
    assert process.returncode == 0
    assert all(json.loads(line)["level"] != "ERROR" for line in pod.log.read_text().splitlines())


def pod_of(workload, values, folder, secrets=None):
    ports = dict(zip(("http", "metrics"), free_ports(2), strict=True))
    return Pod(render(LEAST | values | {"ports": ports}), workload, folder, secrets)


@contextmanager
def prometheus(target, folder):
    """Gives a function that evaluates a query to its finite values."""
    address = f"127.0.0.1:{free_ports(1)[0]}"
    config = yaml.safe_load((CHARTS / "compose/prometheus.yaml").read_text())
    config["global"]["scrape_interval"] = "250ms"
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [target]
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    shutil.copy(CHARTS / "stream-rec/files/alerts.yaml", folder)

    def query(expression):
        answer = get(address, "/api/v1/query", query=expression).json()
        assert answer["status"] == "success", (expression, answer)
        return [value for each in answer["data"]["result"] if math.isfinite(value := float(each["value"][1]))]

    command = [program("prometheus"), "--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--log.level=error"]
    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder) as process:
        try:
            wait_for(process, address, "/-/ready")
            yield query
        finally:
            process.kill()


def test_every_panel_has_data_when_prometheus_scrapes_the_charts_trainer(broker, tmp_path):
    topic, shop = broker.create_topic(2), Shop(0, users=200, items=150)
    settings = {"snapshot": {"every": 1}, "placements": TABLE, "http": {"served_to": broker.url(topic)}}
    pod = pod_of(TRAINER, {"source": broker.url(topic), "settings": settings}, tmp_path)
    broker.produce(topic, [json.dumps(event) for event in site_events(2000, 0)])
    panels = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
    assert len(DASHBOARD["panels"]) - len(panels) == 5 and all(panel["description"] for panel in panels)
    expressions = [target["expr"] for panel in panels for target in panel["targets"]]
    empty = {each.replace("$job", "stream-rec").replace("$__rate_interval", "1m") for each in expressions}
    with prometheus(pod.address("rec-metrics"), tmp_path) as query, started(pod) as client:

        def every_panel_has_data():
            broker.produce(topic, [*messages(shop.clicks(500)), b"not json"])
            assert client.get("/v1/recommend?user=user-1").is_success
            empty.difference_update([expression for expression in empty if query(expression)])
            return not empty

        try:
            eventually(every_panel_has_data, FIRST_COMPILE_SECONDS)
        finally:
            print("without data:", empty)
        assert status_of(pod.address("http"), "/v1/recommend") == 401
        exposed = get(pod.address("rec-metrics"), "/metrics").text
    assert [name for name in METRICS if f"\n{PREFIX}{name}" not in exposed] == []
    subprocess.run([program("promtool"), "check", "metrics"], input=exposed, text=True, check=True)


def test_the_charts_replica_answers_from_what_its_trainer_publishes_and_follows_the_topic(broker, tmp_path):
    topic = broker.create_topic()
    broker.produce(topic, messages(Shop(0, users=200, items=150).clicks(2000)))
    values = {
        "source": broker.url(topic),
        "storage": {"url": f"s3://{BUCKET}/shop", "existingSecret": "s3"},
        "replicas": {"enabled": True},
    }
    with s3_server(tmp_path) as port:
        secrets = {"s3": {f"AWS_{key.upper()}": value for key, value in s3_options(port).items()}}
        trainer = pod_of(TRAINER, values, tmp_path / "trainer", secrets)
        with started(trainer):
            eventually(lambda: metric(trainer.address("rec-metrics"), "clicks_total") == 2000, FIRST_COMPILE_SECONDS)
        with started(pod_of(REPLICAS, values, tmp_path / "replica", secrets)) as client:
            answer = client.get("/v1/recommend?user=user-1").json()
            assert answer["personal"] and answer["snapshot"]
            broker.produce(topic, [message("newcomer", answer["items"][0]["item"])])
            eventually(lambda: client.get("/v1/recommend?user=newcomer").json()["personal"])


@pytest.fixture
def example(tmp_path):
    for chart in ("stream-rec", "sidecar-example"):
        shutil.copytree(CHARTS / chart, tmp_path / chart, ignore=shutil.ignore_patterns("charts", "Chart.lock"))
    assert helm("dependency", "build", "--skip-refresh", tmp_path / "sidecar-example").returncode == 0
    return tmp_path / "sidecar-example"


def test_the_sidecar_outlives_an_error_and_saves_when_the_pod_ends(broker, example, tmp_path):
    topic, (port, metrics_port) = broker.create_topic(), free_ports(2)
    values = {
        "source": broker.url(topic),
        "sidecar": {"port": port},
        "ports": {"metrics": metrics_port},
    }
    objects = render({"stream-rec": values}, chart=example, release="shop")
    kubernetes_validate.validate(objects["Deployment", "shop"], "1.34", strict=True)
    pod = Pod(objects, ("Deployment", "shop"), tmp_path)
    assert not [key for key in pod.container if key.endswith("Probe")]
    broker.produce(topic, [message("u1", "a"), message("u2", "b")])
    with socket.create_server(("127.0.0.1", port)) as in_the_way, pod.running() as shell:
        eventually(lambda: "cannot listen" in pod.log.read_text())
        in_the_way.close()
        wait_for(shell, pod.address("rec-metrics"), "/readyz")
        eventually(lambda: get(f"127.0.0.1:{port}", "/v1/trending").json()["items"], FIRST_COMPILE_SECONDS)
        (sidecar,) = psutil.Process(shell.pid).children()
    assert shell.returncode == 0 and not sidecar.is_running()
    assert list((tmp_path / "var/lib/stream-rec/state").rglob("*.faiss"))
