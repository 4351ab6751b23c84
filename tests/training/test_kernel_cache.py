"""Compiled code on disk, in a miniature of the package with the real jit.py."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from stream_rec.kernels import jit

FILES = {
    "__init__": "",
    "constants": "STEP = 1\n",
    "callee": "from . import constants\nfrom stream_rec.kernels.jit import inline\n"
    "@inline\ndef bump(x): return x + constants.STEP\n",
    "caller": "from stream_rec import (\n    callee,\n)\nfrom stream_rec.kernels.jit import lean_kernel\n"
    "@lean_kernel\ndef run(x): return callee.bump(x)\n",
    "kernels/__init__": "",
    "http/__init__": "",
}
PROGRAM = "from stream_rec.caller import run; print(run(10), 'loaded' if run.stats.cache_hits else 'compiled')"
# File modes do not bind the superuser, so under that account the child takes nobody's file permissions.
# It first imports and compiles what it needs of Python and numba, which may lie where nobody cannot read.
UNPRIVILEGED = """
import os, numba, stream_rec.kernels.jit
if os.getuid() == 0:
    numba.njit(lambda x: x + 1)(1)
    os.seteuid(65534)
assert not os.access(os.environ["NUMBA_CACHE_DIR"], os.W_OK, effective_ids=True)
"""


@pytest.fixture
def package():
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "stream_rec")
        folder.mkdir()
        folder.parent.chmod(0o755)
        for name, text in FILES.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / f"{name}.py").write_text(text)
        shutil.copy(jit.__file__, folder / "kernels")
        yield folder


def run(package, before="", **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    command = [sys.executable, "-B", "-c", before + PROGRAM]
    done = subprocess.run(command, cwd=package.parent, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def make_read_only(folder):
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o555)


def test_a_kernel_is_compiled_again_when_a_file_that_it_may_import_changes(package):
    assert run(package) == "11 compiled"
    (package / "http/__init__.py").write_text("CHANGED = True\n")
    assert run(package) == "11 loaded"
    (package / "callee.py").write_text(FILES["callee"].replace("+", "-"))
    assert run(package) == "9 compiled"
    (package / "constants.py").write_text("STEP = 2\n")
    assert run(package) == "8 compiled"


def test_a_cache_filled_ahead_loads_from_a_read_only_folder_and_a_stale_one_is_passed_over(package):
    cache = str(package.parent / "kernels")
    assert run(package, NUMBA_CACHE_DIR=cache) == "11 compiled"
    make_read_only(package.parent / "kernels")
    assert run(package, UNPRIVILEGED, NUMBA_CACHE_DIR=cache) == "11 loaded"
    (package / "constants.py").write_text("STEP = 2\n")
    assert run(package, UNPRIVILEGED, NUMBA_CACHE_DIR=cache) == "12 compiled"


def test_a_cache_that_names_a_module_which_has_gone_is_passed_over(package):
    (package / "old.py").write_text("from typing import NamedTuple\nclass Pair(NamedTuple):\n    x: int\n")
    kernel = "from stream_rec.kernels.jit import lean_kernel\n@lean_kernel\ndef run(x): return x[0] + 1\n"
    (package / "caller.py").write_text(kernel)
    call = "import stream_rec.caller as c; k = c.run; c.run = lambda x: k({}); c.run.stats = k.stats; "
    assert run(package, "from stream_rec.old import Pair; " + call.format("Pair(x)")) == "11 compiled"
    (package / "old.py").unlink()
    assert run(package, call.format("(x,)")) == "11 compiled"
