"""The one broker that all tests share. Each test makes topics of its own on it."""

import os
import tempfile

import pytest

from tests.support.broker import EmbeddedBroker
from tests.support.broker_choice import open_broker
from tests.support.broker_kraft import KraftBroker


@pytest.fixture(scope="session")
def broker():
    with open_broker() as opened:
        yield opened


@pytest.fixture(scope="session")
def real_broker(broker):
    if isinstance(broker, EmbeddedBroker):
        pytest.skip("needs Apache Kafka: install Docker, or Java 17 and Maven")
    return broker


@pytest.fixture(scope="session")
def local_broker(broker):
    """For restarts, SASL and Kafka's own tools."""
    if not isinstance(broker, KraftBroker):
        pytest.skip("needs Apache Kafka as a local process: install Java 17 and Maven, and set TEST_BROKER=maven")
    return broker


@pytest.fixture(scope="session", autouse=True)
def own_temporary_folder(tmp_path_factory):
    """Files run side by side, and a test that moves its clock on would clear another's downloads as abandoned."""
    tmp_path_factory.getbasetemp()
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        os.chmod(folder, 0o755)  # one test runs as another user
        patch.setenv("TMPDIR", folder)
        patch.setattr(tempfile, "tempdir", folder)
        yield
