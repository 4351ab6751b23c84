"""Decodes one file, a part at a time, and stops at what would be learnt wrongly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from stream_rec.errors import InputError
from stream_rec.source.inspection import Diagnosis, InspectedSource
from stream_rec_consumers.diagnosis import CHECK_SAMPLE_SIZE, AcceptanceMonitor, diagnose
from stream_rec_consumers.fields.search import find
from stream_rec_consumers.files.rows import FileRows
from stream_rec_consumers.mapping.catalogue import CatalogueMapper
from stream_rec_consumers.mapping.mapper import Mapper
from stream_rec_consumers.mapping.paths import paths_of
from stream_rec_consumers.mapping.reversals import marks_of
from stream_rec_consumers.mapping.time_formats import time_formats
from stream_rec_consumers.outcomes import Decoded
from stream_rec_consumers.suggestions.suggest import how_to_set, suggest
from stream_rec_consumers.suggestions.unmapped import UnmappedFields

_FEW_ROWS, _FIRST_BYTES = 100, 1 << 19
"""Every file of a folder pays for looking into so many rows, from so much of it."""
_BYTES_SAMPLED = 64 << 20


@dataclass(frozen=True, slots=True)
class Part:
    decoded: Decoded
    originals: Callable[[list[int]], list[bytes]]
    """What these rows held, for the record of rejections."""
    broken: bool
    """Lines that are not rows at all."""


def read_parts(rows: FileRows, mapper: Mapper) -> Iterator[Part]:
    sample, monitor = rows.sample(_FEW_ROWS, _FIRST_BYTES), AcceptanceMonitor(mapper, is_file=True)
    if rows.lacks_header:
        suggestion = suggest(mapper, sample, is_file=True)
        flags = how_to_set(mapper, suggestion.mapping if suggestion else {"user": 0, "item": 1})
        raise InputError(f"{mapper.topic} seems to have no header; give its columns by number, from 0, as in {flags}")
    if mapper.time_formats == ["auto"]:
        mapper.time_formats = time_formats(mapper.topic, _times(rows, mapper))
    unmapped = UnmappedFields(mapper, sample)
    problem = unmapped.problem(is_file=True)
    # Returns are rare, so the first rows may have none.
    watched = paths_of(mapper.mapping.model_copy(update={"negative": unmapped.watched()})).get("negative", [])
    if isinstance(mapper, CatalogueMapper):
        mapper.attributes.expect(rows.is_table, rows.text_columns())
    for batch in rows.batches((paths := mapper.paths_read()) and [*paths, *watched]):
        decoded = mapper.map(batch.values, batch.outcomes, batch.errors)
        if not problem and any(
            marks_of(find(batch.values, [path], decoded.outcomes == 0).values, path).any() for path in watched
        ):
            problem = unmapped.explain_watched()
        if problem and len(decoded.events):
            raise InputError(problem)
        if not isinstance(mapper.settings, InspectedSource):
            monitor.observe(decoded, sample)
        yield Part(decoded, batch.originals, batch.broken)
    monitor.conclude()


def diagnose_file(rows: FileRows, mapper: Mapper, problem: str | None) -> Diagnosis:
    return diagnose(mapper, rows.sample(CHECK_SAMPLE_SIZE, _BYTES_SAMPLED), is_file=True, problem=problem)


def _times(rows: FileRows, mapper: Mapper) -> Iterator[pa.Array]:
    """A file whose first batch has no time is taken to have none."""
    for number, batch in enumerate(rows.batches(mapper.paths["time"]) if mapper.paths["time"] else ()):
        times = find(batch.values, mapper.paths["time"], batch.outcomes == 0).values
        if not number and not len(times) and len(batch.outcomes):
            return
        yield times
