"""A real S3 server, SeaweedFS, on loopback."""

import json
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx

from tests.support.broker import eventually, free_ports
from tests.support.programs import program

BUCKET = "models"
KEY, SECRET = "dummy-key", "dummy-secret"
_PORTS = [f"-{part}.{port}" for part in ("master", "volume", "filer", "s3") for port in ("port", "port.grpc")]


def s3_options(port):
    """With explicit credentials the client never looks for any elsewhere."""
    return {"endpoint": f"http://127.0.0.1:{port}", "access_key_id": KEY, "secret_access_key": SECRET}


@contextmanager
def s3_server(folder):
    """Gives the port. The bucket BUCKET exists."""
    ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        *(program("weed"), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=20"),
        *("-volume.minFreeSpace=0", "-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]

    def bucket_made():
        with suppress(httpx.TransportError):
            httpx.get(f"http://127.0.0.1:{ports['-s3.port']}/status", trust_env=False)
            return httpx.post(f"http://127.0.0.1:{ports['-filer.port']}/buckets/{BUCKET}/", trust_env=False).is_success

    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as server:
        try:
            eventually(bucket_made, 60)
            yield ports["-s3.port"]
        finally:
            server.kill()


@contextmanager
def s3_proxy(port):
    """A store without DeleteObjects in front of the server. Gives its `port`, and the bytes `sent` and `fetched`."""
    traffic = SimpleNamespace(sent=0, fetched=0)
    counting = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.path.partition("?")[2] in ("delete", "delete="):
                self.send_error(405)
                return
            with closing(HTTPConnection("127.0.0.1", port)) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                reply = server.getresponse()
                content = reply.read()
            with counting:
                traffic.sent += len(body)
                traffic.fetched += len(content)
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        traffic.port = proxy.server_port
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield traffic
        finally:
            proxy.shutdown()
