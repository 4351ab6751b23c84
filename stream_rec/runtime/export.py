"""Every user's list, or every item's vector, as a Parquet file."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from stream_rec.catalogue.fields import fields_of
from stream_rec.catalogue.items import AVAILABLE
from stream_rec.catalogue.values import BOOLEAN, FLOAT, INTEGER, TIME
from stream_rec.engine.recommender import Recommender
from stream_rec.errors import InputError
from stream_rec.placements import Placements
from stream_rec.ranking.answer import Answer
from stream_rec.retrieval.vectors import item_vectors
from stream_rec.signals.settling import rushed_rows

HOURS_AHEAD = 3.0
"""Lists are for about this long after the snapshot, when what was hot in its last minutes has passed."""
ROWS_AT_ONCE = 65_536
_TYPES = {INTEGER: pa.int64(), FLOAT: pa.float64(), BOOLEAN: pa.bool_(), TIME: pa.timestamp("ms", "UTC")}


def export_lists(
    model: Recommender,
    path: Path,
    options: Mapping[str, Any],
    titles: bool = False,
    placement: tuple[Placements, str] | None = None,
) -> int:
    """Writes a row for each user and place, and counts the users. The model is not fit to go on learning after."""
    m, all_rules = model._model, [options]
    if placement is not None and (own := placement[0].settings.get(placement[1])):
        all_rules += [each.options() for each in (own, *own.variants.values())]
    places = max(20, *(rules.get("k", 0) for rules in all_rules))
    names, pinned = ([name for rules in all_rules for name in rules.get(key, ())] for key in ("fields", "pin"))
    if rushed := [item for item in map(m.items.id_of, rushed_rows(m).tolist()) if item not in pinned]:
        options = {**options, "deny": [*options.get("deny", ()), *rushed]}
    model._skip_ahead(HOURS_AHEAD)
    rows = np.flatnonzero(m.users.rows["length"][: len(m.users)])

    def ask(users: list[str]) -> list[Answer]:
        if placement is None:
            return model.recommend_many(users, **options)
        return [placement[0].answer(model, placement[1], user=user, **options) for user in users]

    ask([""])  # a fault in the options shows before any file is made
    fields: dict[str, pa.DataType] = {}
    for field in filter(None, map(fields_of(m).get, names)):
        kind = _TYPES.get(field.type, pa.string())
        fields[field.name] = pa.list_(kind) if field.is_list else kind
    layout = _Layout(model, titles, bool(options.get("explain")), fields)
    step = ROWS_AT_ONCE // places
    with _writing(path, layout.table([], []).schema) as writer, tqdm(total=len(rows), unit=" users") as progress:
        for start in range(0, len(rows), step):
            users = [m.users.id_of(row) for row in rows[start : start + step].tolist()]
            writer.write_table(layout.table(users, ask(users)))
            progress.update(len(users))
    return len(rows)


class _Layout(NamedTuple):
    model: Recommender
    titles: bool
    reasons: bool
    fields: dict[str, pa.DataType]

    def table(self, users: list[str], answers: list[Answer]) -> pa.Table:
        lengths = np.array([len(answer) for answer in answers], np.int64)
        owners = np.repeat(np.arange(len(answers)), lengths)
        items = [found.item for answer in answers for found in answer]
        columns = {
            "user": pa.array(users, pa.string()).take(owners),
            "place": pa.array(np.arange(len(items)) - (lengths.cumsum() - lengths)[owners] + 1, pa.int32()),
            "item": pa.array(items, pa.string()),
            "score": pa.array([found.score for answer in answers for found in answer], pa.float32()),
            "request_id": pa.array([answer.request_id for answer in answers], pa.string()).take(owners),
            "variant": pa.array([answer.variant for answer in answers], pa.string()).take(owners),
        }
        if self.titles:
            columns["title"] = pa.array(self.model.titles(items), pa.string())
        if self.reasons:
            texts = [[*map(str, reasons)] for answer in answers for reasons in answer.reasons or ()]
            columns["reasons"] = pa.array(texts, pa.list_(pa.string()))
        if self.fields:  # in a column of their own, as an attribute may have any name
            values = [fields for answer in answers for fields in answer.fields or [{}] * len(answer)]
            columns["fields"] = pa.array(values, pa.struct(self.fields))
        return pa.table(columns)


def export_vectors(model: Recommender, path: Path) -> int:
    """Writes the id of each available item and its vector in the index's space, and counts them."""
    m = model._model
    rows = np.flatnonzero(m.items.rows["status"][: len(m.items)] == AVAILABLE)
    width = m.settings.dim + 1
    schema = pa.schema({"item": pa.string(), "vector": pa.list_(pa.float32(), width)})
    with _writing(path, schema) as writer:
        for start in tqdm(range(0, len(rows), ROWS_AT_ONCE), unit_scale=ROWS_AT_ONCE, unit=" items"):
            part = rows[start : start + ROWS_AT_ONCE]
            vectors = pa.FixedSizeListArray.from_arrays(item_vectors(m, part).ravel(), width)
            writer.write_table(pa.table([[*map(m.items.id_of, part.tolist())], vectors], schema))
    return len(rows)


@contextmanager
def _writing(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """The file appears whole or not at all, so that no mailing goes out from half of one."""
    try:
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
            with pq.ParquetWriter(Path(folder, "part"), schema, compression="zstd") as writer:
                yield writer
            os.replace(Path(folder, "part"), path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
