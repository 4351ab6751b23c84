import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from stream_rec import Snapshot
from tests.support.broker import eventually

DEMO = [sys.executable, "-m", "stream_rec", "demo"]
QUALITY_ROW = re.compile(r"^ *([\d,]+) +([\d.]+)% +([\d.]+)%", re.MULTILINE)


def run_demo(*arguments, folder):
    return subprocess.run([*DEMO, *arguments], capture_output=True, text=True, cwd=folder, timeout=240)


@pytest.fixture
def start_demo(tmp_path):
    """Starts the demo and gives it, with what it has printed, once it has settled down to serving."""
    started = []

    def start(*arguments):
        output = tmp_path / "output"
        with output.open("w") as file:
            started.append(demo := subprocess.Popen([*DEMO, *arguments], stdout=file, stderr=file, cwd=tmp_path))
        eventually(lambda: "Snapshots are in" in output.read_text() or demo.poll() is not None, 240)
        assert demo.poll() is None, output.read_text()
        return demo, output.read_text()

    yield start
    for demo in started:
        demo.terminate()
        demo.wait(30)


def test_the_shop_demo_climbs_past_trending_and_serves_until_ctrl_c(start_demo):
    demo, printed = start_demo()
    rows = QUALITY_ROW.findall(printed)
    assert float(rows[-1][2]) > max(float(rows[-1][1]) + 10, float(rows[0][2]))
    assert re.search(r"Recommended for user-\d+:\n(  [a-z-]+\d+\n){5}", printed)
    assert len(httpx.get(re.search(r"curl '(.*)'", printed)[1], trust_env=False).json()["items"]) == 5
    assert re.search(r"home \(.*\): winner, personal", printed) and '"Token for personal data": demo' in printed
    with httpx.Client(base_url=re.search(r"http://\S+", printed)[0], trust_env=False) as client:
        (home,) = client.get("/v1/report?placement=home").json()["placements"]
        assert all(len(variant["days"]) >= 7 and variant["revenue"] for variant in home["variants"])
        item = client.get("/v1/trending").json()["items"][0]["item"]
        for name in client.get("/v1/placements").json()["placements"]:
            assert client.get(f"/v1/placements/{name}", params={"user": "user-1", "item": item}).json()["items"]
    state = Path(re.search(r"Snapshots are in (\S+)", printed)[1])
    snapshot = Snapshot.open(state)
    assert snapshot.titles([snapshot.trending(1, categories=["kitchen"])[0].item])[0]

    demo.send_signal(signal.SIGINT)
    assert demo.wait(30) == 0
    assert not state.exists()


def test_a_file_far_larger_than_the_embedded_cluster_keeps_is_learnt_whole(start_demo, tmp_path):
    rows = [f"{'u' * 1000},{number % 500:01000}" for number in range(8000)]
    (tmp_path / "clicks.csv").write_text("\n".join(["who,what", *rows]))
    _, printed = start_demo(
        "clicks.csv",
        "--set",
        "source.mapping.user=who",
        "--set",
        "source.mapping.item=what",
        "--set=http.token=a-secret",
    )
    assert "the token as the password" in printed and "a-secret" not in printed
    assert QUALITY_ROW.findall(printed)[-1][0] == "8,000"


def test_seconds_end_the_demo_with_recommendations_even_if_the_usual_port_is_taken(tmp_path):
    with socket.socket() as squatter:
        with suppress(OSError):
            squatter.bind(("127.0.0.1", 8080))
            squatter.listen()
        finished = run_demo("--seconds", "1", folder=tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert "Recommended for" in finished.stdout and ":8080" not in finished.stdout


def test_a_missing_file_gets_one_line(tmp_path):
    finished = run_demo("absent.csv", folder=tmp_path)
    assert finished.returncode == 1
    assert "absent.csv" in finished.stderr and finished.stderr.count("\n") == 1
