"""The placements in force, by name."""

import os
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from stream_rec.engine.queries import Queries
from stream_rec.errors import UnknownIdError
from stream_rec.outcomes.request_ids import DIRECT
from stream_rec.placements.checks import check
from stream_rec.placements.experiment import Experiment
from stream_rec.ranking.answer import Answer
from stream_rec.settings.loading import load_settings, validated
from stream_rec.settings.placements import PlacementSettings


class Placements:
    """Is made from the `[placements]` table of the settings. Thread-safe: a request sees the old rules or the new."""

    def __init__(self, table: Mapping[str, PlacementSettings | Mapping[str, Any]] | None = None) -> None:
        self.settings: dict[str, PlacementSettings] = {}
        self.replace(table or {})

    @classmethod
    def load(cls, settings_file: str | os.PathLike[str]) -> Self:
        return cls(load_settings(Path(settings_file)).placements)

    def replace(
        self, table: Mapping[str, PlacementSettings | Mapping[str, Any]], queries: Queries | None = None
    ) -> None:
        """Checks those that differ, against a model too if one is given. After an InputError the old ones stay."""
        settings = validated({"placements": table}).placements if table else {}
        for name, each in settings.items():
            if each != self.settings.get(name):
                check(name, each, queries)
        self._by_name = {name: Experiment(name, each) for name, each in settings.items()}
        self.settings = settings
        self.refused: str | None = None
        """Why the settings file's latest edit is not in force."""

    def variants(self) -> set[tuple[str, str, str]]:
        """Gives the placement, variant and run of each list that can now be served, as the report names them."""
        return {label[:3] for each in self._by_name.values() for label in each.labels} | {DIRECT[:3]}

    def answer(self, queries: Queries, name: str, **request: Any) -> Answer:
        """Asks a model or a snapshot for a placement's list."""
        by_name = self._by_name
        if name not in by_name:
            nearest = get_close_matches(name[:80], by_name, n=1)
            hint = f"did you mean {nearest[0]}?" if nearest else f"there are {', '.join(by_name) or 'none'}"
            raise UnknownIdError(f"there is no placement {name[:80]!r}; {hint}")
        return by_name[name].answer(queries, **request)
