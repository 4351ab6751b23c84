"""The pages on messages, files and plugins say what the code does."""

import re
import tomllib
from pathlib import Path

import pytest

from stream_rec.settings.loading import load_settings
from stream_rec.settings.presets import PRESETS
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.mapping.event_types import USUAL_TYPES
from stream_rec_consumers.outcomes import Outcome
from tests.support.decoding import decode

DOCS = Path(__file__).parents[2] / "docs"
MESSAGES = (DOCS / "messages.md").read_text()


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["messages.md", "files.md"])
def test_the_settings_examples_are_valid(page):
    for example in examples(page, "toml"):
        assert SourceSettings(**tomllib.loads(example)["source"]) != SourceSettings()


def test_the_example_messages_are_accepted():
    for line in "".join(examples("messages.md", "json")).splitlines():
        assert decode([line.encode()], role="catalogue" if "user_id" not in line else "events").tally().accepted == 1


def test_the_example_environment_variable_is_read(monkeypatch):
    monkeypatch.setenv(*re.search(r"`(STREAM_REC_\w+)=(.+?)`", MESSAGES).groups())
    assert load_settings(None, {}).source.registry.properties["basic.auth.user.info"].get_secret_value() == "key:secret"


def test_the_plugin_example_runs():
    exec(examples("plugins.md", "python")[0], names := {})
    assert len(names["decoded"].events) == 1


def test_every_preset_reason_and_usual_type_is_listed():
    reasons = [outcome.name.lower() for outcome in Outcome if outcome]
    assert [name for name in [*PRESETS, *reasons] if f"`{name}`" not in MESSAGES] == []
    for meaning, names in USUAL_TYPES.items():
        assert re.search(rf"\| `{meaning.name}` \| ({meaning.weight:g} )?\| {', '.join(names.split())} \|", MESSAGES)
