"""A `Snapshot` that is opened before a fork, as in a web server that preloads its application."""

import json
import subprocess
import sys

from tests.support.service import FIRST_COMPILE_SECONDS
from tests.support.states import trainer

FORK_WHILE_BUSY = """
import json, os, signal, sys, threading, time
from stream_rec import Snapshot, StreamRecError

snapshot = Snapshot.open(sys.argv[1], follow=0.001, s3=json.loads(sys.argv[2]))
users = [f"user-{number}" for number in range(100)]
first, holding = snapshot.recommend_many(users)[0].snapshot, threading.Event()

def hold():
    with snapshot.turns():
        holding.set()
        time.sleep(600)

threading.Thread(target=hold, daemon=True).start()
holding.wait()
if child := os.fork():
    os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
signal.alarm(60)
print(snapshot.recommend_many(users)[0].snapshot, flush=True)
if sys.argv[1].startswith("s3:"):
    for call in (snapshot.refresh, lambda: Snapshot.open(sys.argv[1], s3=json.loads(sys.argv[2]))):
        try:
            call()
        except StreamRecError as error:
            print(error, flush=True)
else:
    while snapshot.name == first:
        time.sleep(0.01)
    print(snapshot.recommend_many(users)[0].snapshot, flush=True)
os._exit(0)
"""


def forked(location, s3):
    command = [sys.executable, "-c", FORK_WHILE_BUSY, str(location), json.dumps(s3)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_a_child_answers_and_follows_a_folder_though_a_query_held_the_lock_at_the_fork(tmp_path):
    with trainer(tmp_path, {"model.index": "approximate"}) as live:
        first = live.step()
        with forked(tmp_path, {}) as program:
            assert program.stdout.readline().strip() == first
            second = live.step()
            output, errors = program.communicate(timeout=FIRST_COMPILE_SECONDS)
    assert (program.returncode, output.strip()) == (0, second), errors


def test_a_child_answers_from_s3_and_says_at_once_that_it_cannot_follow(tmp_path, bucket):
    with trainer(tmp_path, bucket) as live:
        name = live.step()
    with forked(bucket["snapshot.publish"], bucket["snapshot.s3"]) as program:
        output, errors = program.communicate(timeout=FIRST_COMPILE_SECONDS)
    answered, *refusals = output.splitlines()
    assert (program.returncode, answered) == (0, name) and f"stays on snapshot {name}" in errors
    assert ["only after forking" in refusal for refusal in refusals] == [True, True]
