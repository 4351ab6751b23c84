"""Chooses a mapping's settings among the fields of a sample. What the user has set stays, if it finds anything."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from stream_rec.events import Kind
from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.paths import KEY, TOP, parse_path
from stream_rec_consumers.fields.search import Found, find
from stream_rec_consumers.fields.values import Values
from stream_rec_consumers.mapping.event_types import EventTypes
from stream_rec_consumers.mapping.numbers import as_numbers
from stream_rec_consumers.mapping.paths import paths_of
from stream_rec_consumers.outcomes import Mask
from stream_rec_consumers.suggestions.candidates import (
    ENOUGH_VALUES,
    YES,
    Candidate,
    is_flag,
    is_unique,
    never_repeats,
    ranked,
    unnamed_ids,
)
from stream_rec_consumers.suggestions.names import (
    ANONYMOUS,
    CERTAIN,
    SESSION,
    name_score,
    type_meaning,
    type_weight,
    words_of,
)
from stream_rec_consumers.suggestions.sample import NEARLY_ALL, SampledField

_DISLIKE_BELOW = {5: 3, 10: 5}
"""By the top of a scale of ratings."""
_CLOSE = 1.0
"""A candidate within so many points of the best is named as another reading."""


def as_flags(settings: Mapping[str, Any]) -> str:
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in settings.items()}
    return " ".join(f"--set {shlex.quote(f'source.mapping.{key}={text}')}" for key, text in texts.items())


class Guess:
    """`settings` grows from `start` as choices are made, and `alternatives` names the other plausible readings."""

    def __init__(self, messages: Values, wanted: Mask, fields: list[SampledField], start: Mapping[str, Any]) -> None:
        self.settings = dict(start)
        self.alternatives: list[str] = []
        self._messages, self._wanted, self._start = messages, wanted, start
        roots = [f"{root}." if root != TOP else "" for root in self.mapping.root]
        root = next((root for root in roots if any(field.path.startswith(root) for field in fields)), "")
        self.free = [
            replace(field, path=field.path.removeprefix(root)) if root else field
            for field in fields
            if field.path.startswith((root, "@"))
        ]
        """The fields inside the mapping's root that no setting has taken yet."""
        self._taken: dict[str, SampledField] = {}
        self._kept: set[str] = set()

    @property
    def mapping(self) -> MappingSettings:
        return MappingSettings.model_validate(self.settings)

    def found(self, setting: str, paths: Sequence[str] | None = None) -> Found:
        mapping = self.mapping if paths is None else self.mapping.model_copy(update={setting: tuple(paths)})
        return find(self._messages, paths_of(mapping)[setting], self._wanted).text()

    def keep(self, setting: str) -> bool:
        """Takes the fields that the mapping has for a setting, and says whether it needs no others.

        A preset's paths into the envelope, such as the time of a change, yield to a field of the event itself.
        """
        paths = getattr(self.mapping, setting)
        own = [field for field in self.free if any(_same(field.path, path) for path in paths)]
        self.free = [field for field in self.free if field not in own]
        if own:
            self._taken[setting] = own[0]
        inside = [path for path in paths if setting in self._start or not path.startswith((TOP, "@"))]
        return not paths or len(self.found(setting, inside)) > 0

    def candidates(self, setting: str) -> list[Candidate]:
        """A value in another list than the item's belongs to no one event."""
        item = self._taken.get("item")
        return ranked([field for field in self.free if not item or item.path.startswith(field.list_path)], setting)

    def choose_events(self, by_values: bool) -> bool:
        """Says whether a user and an item were found. `by_values` allows ids whose names say nothing."""
        ids = [name for name in ("item", "user") if not (self._is_set(name) or self._take(name, self.candidates(name)))]
        if not (self._is_set("type") or self._is_set("clicked") or self.found("type")):
            self._take("clicked", [each for each in self.candidates("clicked") if is_flag(each.field)])
        for setting in ("type", "time"):
            if not (self._is_set(setting) or self._take(setting, self.candidates(setting))):
                self.settings.pop(setting, None)
        if ids and not (by_values and self._take_unnamed(ids[::-1])):
            return False
        self._add_fallbacks()
        self._weigh_types()
        self.keep("weight")
        self._choose_details()
        if not self._is_set("negative") and (marks := [field.path for field, _ in self.candidates("negative")]):
            self.settings["negative"] = marks
        if not self._is_set("event_id"):
            self._take("event_id", [each for each in self.candidates("event_id") if self._tells_events(each.field)][:1])
        self._name_other_readings()
        return True

    def choose_catalogue(self, unique: bool) -> bool:
        """Says whether an id and something that describes it were found. `unique` asks for one row an item."""
        acts = (type_weight(name) for field, _ in self.candidates("type") for name in field.counts)
        if "role" not in self._start and any(acts):
            return False
        self.settings["role"] = "catalogue"
        flat = [field for field in self.free if not field.list_path or "item" in self._start]
        ids = ranked(flat, "item") + ranked(flat, "own_id") + [Candidate(field, 0) for field in flat[:1] if unique]
        ids = sorted((each for each in ids if not unique or is_unique(each.field)), key=lambda each: -each.score)
        if not (self._is_set("item") or self._take("item", ids)):
            return False
        for setting in ("title", "available", "deleted", "description"):
            if not self._is_set(setting):
                self._take(setting, self.candidates(setting))
        groups = [each.field for each in ranked(self.free, "categories")]
        if groups and "categories" not in self._start:
            self.settings["categories"] = [field.path.removesuffix("[]") for field in groups]
            # RecBole declares a list of words as `class:token_seq`, and shops put commas between tags.
            if not any(field.share(r".*\|") for field in groups):
                if any(field.path.endswith("_seq") for field in groups):
                    self.settings["category_separator"] = " "
                elif any(words_of(field.path)[-1:] == ("tags",) and field.share(".*,") for field in groups):
                    self.settings["category_separator"] = ","
        is_update = "available" in self._taken or any(name_score(each.path, "price") for each in self.free)
        is_update &= unique and not self.candidates("user")
        return bool(groups or "title" in self._taken or is_update) or self._start.get("role") == "catalogue"

    def _is_set(self, setting: str) -> bool:
        """Whether the user or a preset has settled it. A default has to win on its merits."""
        if setting in self.mapping.model_fields_set and self.keep(setting):
            self._kept.add(setting)
        return setting in self._kept

    def _take(self, setting: str, candidates: list[Candidate]) -> bool:
        if not candidates:
            return False
        (best, score), *others = candidates
        if setting in self._start or not self.found(setting).values.equals(best.found.values):
            self.settings[setting] = best.path
        self._taken[setting] = best
        self.free.remove(best)
        self.alternatives += [
            f"{setting} could also be {other.path}: {as_flags({setting: other.path})}"
            for other, other_score in others[:2]
            if other_score >= score - _CLOSE and not other.found.values.equals(best.found.values)
        ]
        return True

    def _take_unnamed(self, settings: list[str]) -> bool:
        """A table with no time or type, whose id or first column never repeats, describes things and is no log."""
        first = [field for field in self.free if field.path != KEY][:1]
        keys = [field for field in (*first, *self._taken.values()) if never_repeats(field)]
        if keys and not {"time", "type"} & self._taken.keys():
            return False
        for field in set(first) & set(keys):
            if field.share(r"(?i)[\da-f-]{32,}$") == 1 and len(unnamed_ids(self.free, "user")) > len(settings):
                self.free.remove(field)  # the event's own id
        said = len(self.alternatives)
        if not all(self._take(setting, unnamed_ids(self.free, setting)) for setting in settings):
            return False
        if len(settings) > 1:
            swapped = as_flags({"user": self._taken["item"].path, "item": self._taken["user"].path})
            self.alternatives[said:] = [line for line in self.alternatives[said:] if line.startswith("item")]
            self.alternatives.append(f"no name tells the user from the item; the other way round: {swapped}")
        else:
            (setting,) = settings
            self.alternatives.append(f"{self._taken[setting].path} is taken as the {setting} by its values alone")
        return True

    def _add_fallbacks(self) -> None:
        """Adds the id of visitors who have not logged in, and the items of messages that hold them elsewhere."""
        for setting in ("item", "user"):
            if not (best := self._taken.get(setting)) or setting in self._kept:
                continue
            paths, covered = [best.path], set(best.holders)
            for other, _ in ranked(self.free, setting):
                if setting == "item":
                    fits = name_score(other.path, setting) >= min(name_score(best.path, setting), CERTAIN - _CLOSE)
                else:
                    fits = other.coverage >= NEARLY_ALL and SESSION <= name_score(other.path, setting) <= ANONYMOUS
                if not fits or other.holders <= covered:
                    continue
                if setting == "item" or not (best.share(r"\d+(\.0)?$") and other.share(r"\d+$")):
                    paths.append(other.path)
                elif best.coverage < 0.5:  # two series of numbers would clash, so only one can be used
                    self.alternatives.append(f"user could also be {best.path}: {as_flags({setting: best.path})}")
                    paths = [other.path]
                covered |= other.holders
            if paths != [best.path]:
                self.settings[setting] = paths

    def _weigh_types(self) -> None:
        """Adds the types whose words show interest, and ignores those that never come with an item."""
        found, known, types = self.found("type"), EventTypes(self.mapping), dict[str, int | str]()
        names, rows = found.values.to_pylist(), set(self.found("item").rows.tolist())
        with_items = {name for name, row in zip(names, found.rows.tolist(), strict=True) if row in rows}
        flag = "type" in self._taken and is_flag(self._taken["type"])
        for name in dict.fromkeys(names):
            kind, _, weight = known.meaning(name)
            if kind == Kind.MERGE and not self.keep("anonymous"):
                self._take("anonymous", self.candidates("anonymous"))
            if kind != Kind.CLICK or name in self.mapping.types:
                continue
            if name not in with_items:
                # A rare purchase with no item is a bad message. Page views with none are the rule.
                types |= {name: 0} if weight and "page" in name.lower() else {}
            elif not weight and (guessed := int(bool(re.match(YES, name))) if flag else type_meaning(name)):
                types[name] = guessed
        if types:
            self.settings["types"] = types | self.settings.get("types", {})

    def _choose_details(self) -> None:
        """Adds where orders, prices, request ids, places and ratings are. Their fields may serve other settings too."""
        for setting in ("order", "price", "quantity", "request", "position"):
            if setting not in self.mapping.model_fields_set and not self.found(setting):
                self.settings.update((setting, field.path) for field, _ in self.candidates(setting)[:1])
        untyped = not (self.found("type") or self.found("order") or {"default_type", "clicked"} & self.settings.keys())
        if untyped and self.found("quantity"):
            self.settings["default_type"] = "purchase"
            flags = as_flags({"default_type": "view"})
            self.alternatives.append(f"events with a quantity and no type are taken as purchases; otherwise: {flags}")
        if (places := as_numbers(self.found("position").values)).size and places.min() == 0:
            self.settings.setdefault("first_position", 0)
        for field, _ in self.candidates("rating")[:1] if "rating" not in self._start else ():
            # A rating of 0 often stands for none, and other scales have no agreed middle.
            if "type" not in self._taken and field.numbers.min() > 0 and field.numbers.max() in _DISLIKE_BELOW:
                self.settings |= {"rating": field.path, "dislike_below": _DISLIKE_BELOW[field.numbers.max()]}

    def _tells_events(self, field: SampledField) -> bool:
        """Whether messages that share its value are the same event. Any other id would drop events as duplicates."""
        events: dict[int, list[str]] = {row: [] for row in field.holders}
        for found in map(self.found, ("user", "item", "time", "type")):
            for row, value in zip(found.rows.tolist(), found.values.to_pylist(), strict=True):
                events.get(row, []).append(value)
        pairs = zip(field.found.values.to_pylist(), field.found.rows.tolist(), strict=True)
        alike = len({(value, *events[row]) for value, row in pairs}) == len(field.counts)
        its_own = "." not in field.path or name_score(field.path, "event_id") == CERTAIN
        counted = field.share(r"\d{1,9}$")  # perhaps by each device anew, which a small sample would not show
        return alike and its_own and not counted and not field.list_path

    def _name_other_readings(self) -> None:
        for rating, _ in self.candidates("rating")[:1]:
            values = sorted(rating.counts, key=lambda text: (len(text.partition(".")[0]), text))
            if "rating" in self.settings:
                below, flags = self.mapping.dislike_below, as_flags({"rating": []})
                self.alternatives.append(
                    f"a {rating.path} below {below:g} is a dislike; to learn all as clicks: {flags}"
                )
            elif "type" not in self._taken and 1 < len(values) <= ENOUGH_VALUES:
                flags = as_flags({"type": rating.path, "types": dict.fromkeys(values[len(values) // 2 :], 1)})
                self.alternatives.append(f"every {rating.path} counts as a click; for only the higher ones: {flags}")
        item = self._taken.get("item")
        if item and item.coverage < NEARLY_ALL and "type" not in self._taken:
            for other in [field for field, _ in self.candidates("item") if field.coverage >= NEARLY_ALL][:1]:
                flags = as_flags({"item": [item.path, other.path]})
                self.alternatives.append(f"rows with no {item.path} could go by {other.path}: {flags}")
        if item and is_unique(item) and "type" not in self._taken and any(ranked(self.free, "title")):
            self.alternatives.append(f"this could also be a catalogue: {as_flags({'role': 'catalogue'})}")


def _same(found: str, mapped: str) -> bool:
    return [words_of(str(step)) for step in parse_path(found)] == [words_of(str(step)) for step in parse_path(mapped)]
