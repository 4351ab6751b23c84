"""External programs that tests drive: helm, promtool, prometheus, weed, chromium, tsc."""

import os
import shutil
from pathlib import Path

import pytest

TOOLS = Path(__file__).resolve().parents[2] / ".tools" / "bin"
NPM_TOOLS = Path(__file__).resolve().parents[1] / "typescript" / "node_modules" / ".bin"


def program(name: str) -> Path:
    """From .tools/bin, where .ci/run installs them, or from PATH. A missing one skips the test, but fails it in CI."""
    found = shutil.which(name, path=f"{TOOLS}{os.pathsep}{NPM_TOOLS}") or shutil.which(name)
    if found:
        return Path(found)
    reason = f"{name} is not on PATH or in .tools/bin; .ci/run installs it"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
