"""A small Schema Registry on loopback: enough of its REST API for Confluent's serializers and client."""

import io
import json
import re
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

import fastavro


class Registry:
    def __init__(self):
        self.url = ""
        self.schemas = []
        self.outage = None
        """A status and a body to answer everything with, or "hang up"."""
        self.refusals = {}
        """The same, for the paths that start with each key."""
        self.serializes = True
        """Whether it can give a Protobuf schema as a descriptor, and not only as text."""
        self.limits_to_subject = False
        """Whether an id is found only under the subject that is asked for, if one is."""
        self.authorizations = []

    def add(self, subject, schema):
        """As in Confluent's registry, each context counts its ids from 1."""
        for known in self.schemas:
            if known["subject"] == subject and known["schema"] == schema["schema"]:
                return known
        version = 1 + sum(known["subject"] == subject for known in self.schemas)
        id = 1 + sum(_context(known["subject"]) == _context(subject) for known in self.schemas)
        self.schemas.append(schema | {"id": id, "guid": str(uuid.uuid4()), "subject": subject, "version": version})
        return self.schemas[-1]

    def answer(self, path, query, body):
        if refusal := next((answer for start, answer in self.refusals.items() if path.startswith(start)), None):
            return refusal
        if body and (match := re.fullmatch(r"/subjects/(.+?)(/versions)?", path)):
            return 200, self.add(match[1], body)
        if not (schema := self._find(path, query.get("subject"))):
            return 404, {"error_code": 40403 if path.startswith("/schemas/") else 40401, "message": "not found"}
        if path.endswith("/subjects"):
            return 200, [schema["subject"]]
        as_text = self.serializes and schema.get("schemaType") == "PROTOBUF" and query.get("format") != "serialized"
        return 200, schema | ({"schema": 'syntax = "proto3";'} if as_text else {})

    def _find(self, path, subject):
        if match := re.fullmatch(r"/schemas/ids/(\d+)(/subjects)?", path):
            with_id = [schema for schema in self.schemas if schema["id"] == int(match[1])]
            found = [schema for schema in with_id if schema["subject"].rpartition(":")[2] == subject]
            if not (subject and self.limits_to_subject):
                found += [schema for schema in with_id if not _context(schema["subject"])]
            return next(iter(found), None)
        routes = ("/schemas/guids/{guid}", "/subjects/{subject}/versions/{version}")
        return next((schema for schema in self.schemas if path in [route.format(**schema) for route in routes]), None)


def _context(subject):
    return subject.rpartition(":")[0]


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": field, "type": kind} for field, kind in fields.items()]}


def frame_of(registered):
    return b"\0" + registered["id"].to_bytes(4)


def avro_message(registry, schema, value, subject="topic-value"):
    """Registers the schema exactly as given."""
    fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
    return frame_of(registry.add(subject, {"schema": json.dumps(schema)})) + body.getvalue()


@contextmanager
def running_registry():
    registry = Registry()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            registry.authorizations.append(self.headers.get("Authorization"))
            if registry.outage == "hang up":
                return
            path, _, query = self.path.partition("?")
            status, answer = registry.outage or registry.answer(unquote(path), dict(parse_qsl(query)), body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        registry.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield registry
        finally:
            server.shutdown()
