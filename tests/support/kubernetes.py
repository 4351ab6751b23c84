"""Renders the chart with Helm, and starts a rendered container as a local process the way a kubelet would."""

import base64
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.programs import program

CHARTS = Path(__file__).resolve().parents[2] / "charts"
LEAST = {"source": "kafka://kafka:9092/clicks", "image": {"repository": "example/stream-rec"}}
TRAINER, REPLICAS = ("StatefulSet", "rec-stream-rec-trainer"), ("Deployment", "rec-stream-rec-replica")


def helm(*arguments, values=None):
    command = [program("helm"), *arguments, *(["--values=-"] if values else [])]
    environment = os.environ | {"KUBECONFIG": os.devnull}
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True, env=environment)


def render(values, *flags, chart=CHARTS / "stream-rec", release="rec"):
    """{(kind, name): object}"""
    result = helm("template", release, chart, "--namespace=shop", *flags, values=values)
    assert result.returncode == 0, result.stderr
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(result.stdout) if each}


class Pod:
    """Mounts become folders under `root`, and the pod's own network becomes loopback. `secrets` are the cluster's."""

    def __init__(self, objects, workload, root, secrets=None):
        self.spec = objects[workload]["spec"]["template"]["spec"]
        (self.container,) = (each for each in self.spec["containers"] if each["name"] == "stream-rec")
        self.root, self.log = root, root / "log"
        self.secrets = dict(secrets or {})
        for (kind, name), found in objects.items():
            if kind == "Secret":
                self.secrets[name] = {key: base64.b64decode(value).decode() for key, value in found["data"].items()}
        volumes = {each["name"]: each for each in self.spec["volumes"]}
        volumes |= {each["metadata"]["name"]: {} for each in objects[workload]["spec"].get("volumeClaimTemplates", [])}
        for mount in self.container["volumeMounts"]:
            folder, volume = Path(f"{root}{mount['mountPath']}"), volumes[mount["name"]]
            folder.mkdir(parents=True, exist_ok=True)
            files = objects["ConfigMap", volume["configMap"]["name"]]["data"] if "configMap" in volume else {}
            files = self.secrets.get(volume["secret"]["secretName"], {}) if "secret" in volume else files
            for name, text in files.items():
                (folder / name).write_text(text)

    def address(self, port_name):
        (port,) = (each["containerPort"] for each in self.container["ports"] if each["name"] == port_name)
        return f"127.0.0.1:{port}"

    def probe(self, name):
        """The address and path that a probe asks."""
        request = self.container[name]["httpGet"]
        return self.address(request["port"]), request["path"]

    def environment(self):
        variables = {"TMPDIR": f"{self.root}/tmp"}
        for source in self.container.get("envFrom", []):
            variables |= self.secrets[source["secretRef"]["name"]]
        for each in self.container["env"]:
            secret = each.get("valueFrom", {}).get("secretKeyRef")
            variables[each["name"]] = (
                self.secrets[secret["name"]][secret["key"]] if secret else self._local(each["value"])
            )
        return variables

    @contextmanager
    def running(self):
        command = [*self.container.get("command", ["stream-rec"]), *map(self._local, self.container["args"])]
        path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        with self.log.open("ab") as log:
            process = subprocess.Popen(command, env=os.environ | path | self.environment(), stderr=log)
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(self.spec.get("terminationGracePeriodSeconds", 30))
            finally:
                process.kill()
                print(self.log.read_text())

    def _local(self, text):
        for mount in self.container["volumeMounts"]:
            if mount["mountPath"] != "/tmp":
                text = text.replace(f"{mount['mountPath']}/", f"{self.root}{mount['mountPath']}/")
        return text.replace("=0.0.0.0:", "=127.0.0.1:")
