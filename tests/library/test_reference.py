"""docs/library.md says what the code does."""

import re
from pathlib import Path

from stream_rec import Recommender
from stream_rec.settings.queries import OPTIONS
from tests.support.states import trainer

PAGE = (Path(__file__).parents[2] / "docs" / "library.md").read_text()
FOR_THE_SIDECAR = {"blank_export", "use_index"}


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    with trainer(tmp_path / "state") as live:
        live.step()
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), {})
    assert capsys.readouterr().out.startswith("pot ")


def test_every_method_and_filter_is_on_the_page():
    methods = {name for name in dir(Recommender) if not name.startswith("_")} - FOR_THE_SIDECAR
    assert [name for name in methods if f"{name}(" not in PAGE] == []
    assert [name for name in OPTIONS if f"| `{name}` |" not in PAGE] == []
