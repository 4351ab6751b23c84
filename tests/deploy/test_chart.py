import json
import re

import kubernetes_validate
import pytest
import yaml

from charts.generate import generated
from stream_rec.settings.loading import load_settings
from tests.support.kubernetes import CHARTS, LEAST, REPLICAS, TRAINER, Pod, helm, render

CHART = CHARTS / "stream-rec"
OPERATOR = "--api-versions=monitoring.coreos.com/v1"
EVERYTHING = LEAST | {
    "settings": {
        "model": {"dim": 32, "max_users": 20_000_000, "long_tail": 0.25, "repeats": True},
        "source": {"kafka": {"group": 'a "b" <é>', "properties": {"fetch.max.bytes": 52_428_800}}},
    },
    "auth": {"existingSecret": "api"},
    "kafka": {"existingSecret": "login", "tls": {"caSecret": "ca", "clientSecret": "client"}},
    "storage": {"url": "s3://models/shop", "existingSecret": "s3"},
    "replicas": {"enabled": True},
    "monitoring": {"labels": {"release": "prometheus"}},
    "extraEnv": [{"name": "STREAM_REC_MODEL__SEED", "value": "3"}],
    "podAnnotations": {"team": "shop"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
}


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING, OPERATOR)


def selected(objects, selector):
    pods = {key: each["spec"]["template"] for key, each in objects.items() if key[0] in ("StatefulSet", "Deployment")}
    return {key for key, pod in pods.items() if selector.items() <= pod["metadata"]["labels"].items()}


def test_generated_files_are_up_to_date():
    stale = [path.name for path, text in generated().items() if path.read_text() != text]
    assert not stale, "run `python -m charts.generate`"


def test_helm_lints_the_chart_and_its_notes_say_how_to_ask():
    assert helm("lint", "--strict", CHART, values=EVERYTHING).returncode == 0
    notes = helm("install", "rec", CHART, "--dry-run=client", values=LEAST).stdout.partition("NOTES:")[2]
    assert "get secret rec-stream-rec " in notes and "/v1/recommend" in notes


@pytest.mark.parametrize(("values", "version"), [(LEAST, "1.25"), (EVERYTHING, "1.34")], ids=["least", "everything"])
def test_every_object_is_valid_for_kubernetes_even_with_the_longest_release_name(values, version):
    for (_, name), each in render(values, release="r" * 53).items():
        kubernetes_validate.validate(each, version, strict=True)
        assert len(name) <= (52 if each["kind"] == "StatefulSet" else 63)


def test_pods_are_unprivileged_and_only_one_trains(everything):
    assert everything[TRAINER]["spec"]["replicas"] == 1
    for workload in (TRAINER, REPLICAS):
        (container,) = everything[workload]["spec"]["template"]["spec"]["containers"]
        assert container["securityContext"]["runAsNonRoot"] and container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"]["memory"]


def test_queries_go_to_replicas_if_there_are_any_and_all_pods_are_scraped(everything):
    least = render(LEAST)
    assert selected(least, least["Service", "rec-stream-rec"]["spec"]["selector"]) == {TRAINER}
    assert selected(everything, everything["Service", "rec-stream-rec"]["spec"]["selector"]) == {REPLICAS}
    metrics = everything["Service", "rec-stream-rec-metrics"]
    assert selected(everything, metrics["spec"]["selector"]) == {TRAINER, REPLICAS}
    monitor = everything["ServiceMonitor", "rec-stream-rec"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= metrics["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == metrics["spec"]["ports"][0]["name"]
    assert everything["HorizontalPodAutoscaler", REPLICAS[1]]["spec"]["scaleTargetRef"]["name"] == REPLICAS[1]
    assert not any(kind in ("ServiceMonitor", "PrometheusRule") for kind, _ in least)


def test_alerts_watch_only_this_release_and_the_dashboard_is_whole(everything):
    job = everything["ServiceMonitor", "rec-stream-rec"]["spec"]["endpoints"][0]["relabelings"][0]["replacement"]
    for rule in everything["PrometheusRule", "rec-stream-rec"]["spec"]["groups"][0]["rules"]:
        assert rule["expr"].count(f'{{job="{job}"') == len(re.findall(r"stream_rec_|\bup\b", rule["expr"]))
    shipped = everything["ConfigMap", "rec-stream-rec-dashboard"]["data"]["stream-rec.json"]
    assert json.loads(shipped) == json.loads((CHART / "files/dashboard.json").read_text())


def test_placements_reach_the_product_and_changing_them_restarts_no_pod(tmp_path):
    home = {"k": 12, "where": 'brand != "é" AND price < $most', "boost": {"brand = 'acme'": 1.5}, "pin": {"7": 1}}
    before, after = (render(LEAST | {"settings": {"placements": table}}) for table in ({}, {"home": home}))
    assert before[TRAINER] == after[TRAINER] != render(LEAST | {"settings": {"model": {"seed": 1}}})[TRAINER]
    settings = load_settings(tmp_path / Pod(after, TRAINER, tmp_path).environment()["STREAM_REC_CONFIG"])
    assert settings.placements["home"].options() == home


def test_the_product_reads_the_rendered_settings_and_secrets_as_they_were_given(everything, tmp_path, monkeypatch):
    secrets = {"api": {"token": "t"}, "login": {"username": "me", "password": "0012"}, "s3": {}}
    environment = Pod(everything, TRAINER, tmp_path, secrets).environment()
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    settings = load_settings(tmp_path / environment["STREAM_REC_CONFIG"])
    assert settings.model.model_dump(exclude_unset=True) == EVERYTHING["settings"]["model"] | {"seed": 3}
    assert settings.http.token_file.read_text() == "t" and settings.source.kafka.group == 'a "b" <é>'
    assert {name: value.get_secret_value() for name, value in settings.source.kafka.properties.items()} == {
        "fetch.max.bytes": "52428800",
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": "me",
        "sasl.password": "0012",
        "ssl.ca.location": f"{tmp_path}/etc/stream-rec/kafka-ca/ca.crt",
        "ssl.certificate.location": f"{tmp_path}/etc/stream-rec/kafka-client/tls.crt",
        "ssl.key.location": f"{tmp_path}/etc/stream-rec/kafka-client/tls.key",
    }


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"source": ""}, "set source to kafka://"),
        ({"source": "kafka:9092"}, "source"),
        ({"image": {}}, "set image.repository"),
        ({"replica": {"enabled": True}}, "replica"),
        ({"replicas": {"enabled": True}}, "set storage.url"),
        ({"settings": {"model": {"dims": 32}}}, "dims"),
        ({"settings": {"source": {"kafka": {"properties": {"sasl.password": "hunter2"}}}}}, "sasl.password"),
        ({"settings": {"http": {"token": 12345}}}, "token"),
    ],
)
def test_wrong_values_are_refused_by_name(values, cause):
    result = helm("template", CHART, values=LEAST | values)
    assert result.returncode and cause in result.stderr and "hunter2" not in result.stderr


def test_the_compose_file_mounts_files_that_exist_and_opens_only_loopback():
    services = yaml.safe_load((CHARTS.parent / "compose.yaml").read_text())["services"].values()
    mounted = [each.split(":")[0] for service in services for each in service.get("volumes", []) if each[0] == "."]
    assert mounted and all((CHARTS.parent / path).is_file() for path in mounted)
    assert all(port.startswith("127.0.0.1:") for service in services for port in service.get("ports", []))
