"""The kernels that answer queries."""

from stream_rec.catalogue.items import is_withdrawn
from stream_rec.kernels.bundle import Array
from stream_rec.kernels.jit import lean_kernel, routine
from stream_rec.kernels.simd import prefetch
from stream_rec.kernels.simd_math import f32
from stream_rec.ranking import click_model, exploration, features, gates, mixture, reranker, taste
from stream_rec.ranking.features import INPUTS
from stream_rec.retrieval import query
from stream_rec.retrieval.query import EXCLUDED
from stream_rec.retrieval.sources import covisits, gather_for_serving
from stream_rec.retrieval.sources.search import ALLOWED, Search, passes_search
from stream_rec.store import ids, scratch
from stream_rec.store.component import NONE
from stream_rec.store.ids import Table
from stream_rec.store.model import Model
from stream_rec.store.scratch import Scratch
from stream_rec.users.actions import EXCLUDE_SEEN
from stream_rec.users.histories import history_of
from stream_rec.users.identity import owner_of

COUNT, PERSONAL, FIRST_ITEM = range(3)
"""The columns of a row of results."""


@routine
def _choose(
    m: Model, s: Scratch, search: Search, user: int, history: Array, model: int, explores: bool, most: int
) -> int:
    """Leaves the best candidates in `s.top`, and counts them."""
    rerank, inputs = m.config.values.rerank, s.rerank.inputs
    features.describe_candidates(m, s, inputs)
    if rerank:
        reranker.score_candidates(s, m.reranker.average)
        features.favour_cold_items(m, s)
    else:
        for place in range(s.query.state.count):
            s.rerank.scores[place] = features.embedding_score(inputs[place * INPUTS :])
    mixture.mix(s)
    taste.tilt(m, s)
    click_model.adjust(m, s, user, history, model)
    if explores:
        exploration.add_bonuses(m, s, s.rerank.scores)
    for place in range(min(s.query.state.count, s.query.state.eligible)):
        row, x = s.query.candidates[place].row, inputs[place * INPUTS :]
        score = s.rerank.scores[place] - f32(1 - search.popularity) * features.log_trend(x)
        if (s.top.state.count < most or score >= s.top.scores[0]) and passes_search(m, row, search):
            scratch.offer(s.top, most, row, score)
    return scratch.finish(s.top)


@lean_kernel
def answer(
    m: Model,
    s: Scratch,
    users: Array,
    recent: Array,
    personal: bool,
    offered: bool,
    exploring: int,
    among: int,
    listed: Array,
    denied: Array,
    where: Array,
    exclude: int,
    scoring: int,
    popularity: float,
    k: int,
    found: Array,
    scores: Array,
) -> int:
    """Fills a row of `found` and of `scores` for each user. Counts those who need a deeper search, whose COUNT is NONE.

    `listed` has a row of the items to search for each user, or one for all.
    """
    wanting, marks, model = 0, s.marks.of, click_model.model_for(personal, offered)
    # For an offered list, the click model has its own account of what was clicked before.
    revisits = not (exclude == EXCLUDE_SEEN or m.config.values.repeats or (offered and m.impressions.state.total > 0))
    s.sieve.state.in_use = len(where) > 0 and among < ALLOWED
    for at in range(len(users)):
        s.taste.state.tilts = tilts = users[at] != NONE and taste.starts_from_item(scoring, recent)
        seen, idle = query.history_with(m, s, NONE if tilts else users[at], recent)
        history = seen if personal else seen[:0]
        if tilts:
            seen = history_of(m.histories, m.users.rows[users[at]])
            taste.read_taste(m, s, seen)
        covisits.prefetch_rows(m, history)
        gates.read_history(m, s, history, idle)
        mixture.prepare(m, s, scoring, revisits, users[at], history, idle, recent)
        if exclude == EXCLUDE_SEEN:
            query.mark_history(s, seen, EXCLUDED)
        query.mark_actions(m, s, users[at], exclude, EXCLUDED)
        for item in denied:
            marks[item] = EXCLUDED

        search = Search(among, listed[at % len(listed)], k, popularity, where)
        if exploring:
            exploration.propose(m, s, search, exploring)
        gather_for_serving(m, s, history, search)
        count = NONE
        if not s.query.state.too_few:
            count = _choose(m, s, search, users[at], history, model, exploring > 0, scores.shape[1])
        found[at, COUNT], found[at, PERSONAL], wanting = count, len(history) > 0, wanting + (count == NONE)
        for place in range(count):
            found[at, FIRST_ITEM + place], scores[at, place] = s.top.items[place], s.top.scores[place]
        query.clear(s, seen)
        query.mark_actions(m, s, users[at], exclude, 0)
        for item in denied:
            marks[item] = 0
    return wanting


@lean_kernel
def extend(s: Scratch, shorter: Array, shorter_scores: Array, longer: Array, longer_scores: Array) -> None:
    """Rewrites each longer list to begin with the shorter one. No score is left above the one before it."""
    marks, top = s.marks.of, s.top
    for at in range(len(shorter)):
        count = shorter[at, COUNT]
        for place in range(count):
            top.items[place], top.scores[place] = shorter[at, FIRST_ITEM + place], shorter_scores[at, place]
            marks[top.items[place]] = EXCLUDED
        for place in range(longer[at, COUNT] if count == shorter_scores.shape[1] else 0):  # else it held all there is
            item = longer[at, FIRST_ITEM + place]
            if not marks[item] and count < longer_scores.shape[1]:
                top.items[count], top.scores[count] = item, min(longer_scores[at, place], top.scores[count - 1])
                count += 1
        longer[at, COUNT] = count
        for place in range(count):
            longer[at, FIRST_ITEM + place], longer_scores[at, place] = top.items[place], top.scores[place]
            marks[top.items[place]] = 0


@lean_kernel
def look_up_rows(table: Table, text: Array, offsets: Array, out: Array) -> None:
    """Finds ids' rows, with NONE for an unknown one. Nothing is stored."""
    for at in range(len(out)):
        out[at] = ids.look_up(table, (text, offsets[at], offsets[at + 1]))


@lean_kernel
def look_up_users(users: Table, text: Array, offsets: Array, out: Array) -> None:
    """Finds the rows that hold these ids' histories."""
    for at in range(len(out)):
        out[at] = owner_of(users.rows, ids.look_up(users, (text, offsets[at], offsets[at + 1])))


@lean_kernel
def was_withdrawn(m: Model, text: Array, size: int) -> bool:
    """Tells whether this item was not available when it was evicted."""
    withdrawn: bool = is_withdrawn(m.withdrawn, ids.hash_of(text, 0, size))
    return withdrawn


@lean_kernel
def length_of_ids(items: Table, found: Array) -> int:
    """Counts the bytes that `gather_ids` will write."""
    length = 0
    for at in range(len(found)):
        for item in found[at, FIRST_ITEM : FIRST_ITEM + found[at, COUNT]]:
            length += items.id_offsets[item + 1] - items.id_offsets[item] + 1
            prefetch(items.id_bytes, items.id_offsets[item])
    return length


@lean_kernel
def gather_ids(items: Table, found: Array, out: Array) -> None:
    """Writes the ids of all that `answer` found, each followed by a byte that no id holds."""
    end = 0
    for at in range(len(found)):
        for item in found[at, FIRST_ITEM : FIRST_ITEM + found[at, COUNT]]:
            for byte in range(items.id_offsets[item], items.id_offsets[item + 1]):
                out[end], end = items.id_bytes[byte], end + 1
            out[end], end = ids.NOT_TEXT, end + 1
