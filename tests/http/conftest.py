import pytest

from tests.support.programs import program
from tests.support.serving import client_for, serving, small_model


@pytest.fixture(scope="package")
def model():
    return small_model()


@pytest.fixture(scope="package")
def server(model):
    with serving(lambda: model) as running:
        yield running


@pytest.fixture
def client(server):
    with client_for(server.address) as opened:
        yield opened


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright  # the compatibility jobs do without it

    expect.set_options(timeout=30_000)
    chromium = program("chromium")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-gpu", "--disable-quic"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=offline) as opened:
        yield opened
