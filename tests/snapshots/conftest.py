import pytest

from stream_rec.snapshot import arrays
from stream_rec.snapshot.locations import open_store
from tests.support.broker import new_name
from tests.support.s3 import BUCKET, s3_options, s3_server


@pytest.fixture(autouse=True)
def small_arrays_are_shared(monkeypatch):
    """So that small states have bases and changes, as large ones do."""
    monkeypatch.setattr(arrays, "LEAST_SHARED_BYTES", 2048)


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def bucket(s3_port):
    """The settings that publish to a new prefix."""
    return {"snapshot.publish": f"s3://{BUCKET}/{new_name()}", "snapshot.s3": s3_options(s3_port)}


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    """The settings that publish to an empty place of either kind."""
    if request.param == "s3":
        return request.getfixturevalue("bucket")
    return {"snapshot.publish": str(tmp_path / "published"), "snapshot.s3": {}}


@pytest.fixture
def store(place):
    return open_store(place["snapshot.publish"], place["snapshot.s3"])
