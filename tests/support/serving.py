"""The real HTTP server over a small real model, on loopback."""

import socket
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from stream_rec import Recommender
from stream_rec.http import serve
from stream_rec.metrics import Metrics
from stream_rec.settings.http import HttpSettings
from stream_rec.simulator import Shop

MARKUP = '<img src=x onerror="document.title=`taken`">&k=1,#é'
"""An id, and a title, that must stay text."""


@dataclass
class Condition:
    unhealthy: str | None = None
    unready: str | None = None

    def why_unhealthy(self):
        return self.unhealthy

    def why_unready(self):
        return self.unready


def small_model():
    shop, model = Shop(0, users=300, items=200), Recommender()
    model.apply(shop.catalogue())
    clicks = shop.clicks(20_000)
    model.apply(clicks)
    fans = list(dict.fromkeys(clicks.users.to_pylist()))[:200]
    model.learn([MARKUP, "42", "42", *fans], [clicks.items[0].as_py(), "7", "007"] + [MARKUP] * len(fans))
    model.describe(MARKUP, title=f"<b>{MARKUP}</b>")
    return model


@contextmanager
def serving(queries, metrics=None, health=None, placements=None, **settings):
    """`queries` gives the model."""
    addresses = {"listen": "127.0.0.1:0", "metrics_listen": "127.0.0.1:0"}
    http = HttpSettings(**addresses | settings)
    with serve(queries, metrics or Metrics(), health or Condition(), http, placements) as server:
        yield server


def client_for(address, **options):
    return httpx.Client(base_url=f"http://{address}", trust_env=False, verify=False, timeout=60, **options)


def connect(address):
    host, _, port = address.rpartition(":")
    return socket.create_connection((host, int(port)), timeout=30)


def status_of(address, path, **options):
    """None while nothing listens."""
    try:
        with client_for(address, **options) as client:
            return client.get(path).status_code
    except httpx.TransportError:
        return None
