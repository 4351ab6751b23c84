"""The real command under a memory limit, on simulated clicks."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from stream_rec import Recommender, Snapshot
from stream_rec.kernels.cached import NotCachedError, cached_only
from stream_rec.kernels.jit import kernel
from tests.support.service import ANY_PORTS

LIMIT_MIB = 768
UNDER_A_LIMIT = f"""
from pathlib import Path
from stream_rec.process import limits

limits.memory_limit = lambda: {LIMIT_MIB} << 20
from stream_rec.cli.main import main

main(standalone_mode=False)
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def long_ids(numbers):
    return pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 1000, "x")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_full_model_that_evicts_during_snapshots_stays_under_the_memory_limit(tmp_path):
    clicks, state = tmp_path / "clicks.parquet", tmp_path / "state"
    with pq.ParquetWriter(clicks, pa.schema({"user_id": pa.string(), "item_id": pa.string()})) as writer:
        for numbers in np.arange(260_000).reshape(-1, 10_000):
            writer.write_table(pa.table({"user_id": long_ids(numbers // 2), "item_id": long_ids(numbers % 50_000)}))
    options = [f"--set={key}={value}" for key, value in ANY_PORTS.items()] + ["--until-end", "--snapshot-every=0.1"]
    command = [sys.executable, "-c", UNDER_A_LIMIT, "run", clicks, "--state", state, *options]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    log = [json.loads(line)["message"] for line in run.stderr.splitlines()]
    assert any("full of users" in line for line in log) and any("full of items" in line for line in log)
    assert sum(line.startswith("saved snapshot") for line in log) > 1
    assert Snapshot.open(state, follow=None).manifest.users > 40_000
    assert int(run.stdout) >> 10 < LIMIT_MIB


def test_users_take_memory_that_items_leave_and_give_it_back():
    model, ids = Recommender(memory_mb=128), [f"{number:1000}" for number in range(40_000)]
    model.learn(ids, ["one"] * len(ids))
    alone = model.stats().users
    model.learn([ids[-1]] * len(ids), ids)
    assert 0.7 * alone < model.stats().users < 0.95 * alone
    assert sum(array.nbytes for array in model.lend().arrays.values()) < 64 << 20


def test_a_kernel_that_is_not_cached_is_noticed_before_it_is_compiled(tmp_path):
    source = tmp_path / "fresh.py"
    source.write_text("def double(number):\n    return 2 * number\n")
    exec(compile(source.read_text(), source, "exec"), names := {"__name__": __name__})
    double = kernel(names["double"])
    with pytest.raises(NotCachedError), cached_only():
        double(1)
    assert not double.signatures
    assert double(1) == 2
