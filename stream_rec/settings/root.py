"""All settings, by section."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from stream_rec.settings.http import HttpSettings
from stream_rec.settings.model import ModelSettings
from stream_rec.settings.placements import Name, PlacementSettings
from stream_rec.settings.runtime import RuntimeSettings
from stream_rec.settings.section import Section
from stream_rec.settings.source import SourceSettings
from stream_rec.settings.storage import SnapshotSettings


class Origin(NamedTuple):
    """The arguments with which settings can be loaded again."""

    file: Path
    overrides: Mapping[str, object] | None


class Settings(Section):
    source: SourceSettings = Field(default_factory=SourceSettings, description="What is read, and how.")
    model: ModelSettings = Field(default_factory=ModelSettings, description="What is learnt, and how much is kept.")
    snapshot: SnapshotSettings = Field(default_factory=SnapshotSettings, description="Saving and publishing.")
    http: HttpSettings = Field(default_factory=HttpSettings, description="The query and metrics ports.")
    runtime: RuntimeSettings = Field(default_factory=RuntimeSettings, description="The running process.")
    placements: dict[Name, PlacementSettings] = Field(
        default_factory=dict, description="Named queries with their rules. Edits take effect with no restart."
    )

    _origin: Origin | None = None

    @property
    def origin(self) -> Origin | None:
        return self._origin
