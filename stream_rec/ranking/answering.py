"""The kernels that answer queries."""

from stream_rec.kernels.jit import inline, lean_kernel, routine
from stream_rec.kernels.simd import prefetch
from stream_rec.kernels.simd_math import f32
from stream_rec.model import ids, rows, shortlist
from stream_rec.model.layout import FEATURES, NONE
from stream_rec.model.tables import Array, Tables
from stream_rec.model.tombstones import grave_of
from stream_rec.ranking import blend, candidates, features, retrieval

USERS, ITEMS, CATEGORIES = range(3)
SCAN, MEMBERS, FIRST_PROPOSED, PROPOSED, ALLOWED = range(5)
"""Where candidates come from: the whole catalogue, the categories' items, an index's first or last proposals, or the
caller's list alone."""


@lean_kernel
def look_up_rows(m: Tables, kind: int, text: Array, offsets: Array, out: Array) -> None:
    """NONE for an unknown id. Nothing is stored."""
    table = ids.user_ids(m) if kind == USERS else ids.item_ids(m) if kind == ITEMS else ids.category_ids(m)
    for at in range(len(out)):
        row = ids.look_up(table, text, offsets[at], offsets[at + 1])
        out[at] = rows.owner_of(m, row) if kind == USERS else row


@lean_kernel
def is_hidden(m: Tables, text: Array, size: int) -> bool:
    """Whether this item was not available when it was evicted."""
    grave = grave_of(m.hidden, ids.hash_of(text, 0, size))
    hidden: bool = grave.hash != 0 and grave.time >= 0
    return hidden


@inline
def shortlist_length(k: int) -> int:
    return k + k // 2 + 18


@routine
def _retrieve(m: Tables, source: int, listed: Array, k: int, popularity: float, categories: Array) -> bool:
    """False if too few proposals pass the filters, and the caller has a better source than the whole catalogue."""
    limit, found = shortlist_length(k), 0
    if source == FIRST_PROPOSED and retrieval.count_passing(m, categories, listed) < k:
        return False
    if source == MEMBERS:
        found = retrieval.from_members(m, limit, popularity, listed)
    elif source != SCAN:
        found = retrieval.from_proposals(m, limit, popularity, categories, listed)
    if source != MEMBERS and found < k:
        if len(categories):
            return False
        found = retrieval.from_catalogue(m, limit, popularity)
    for at in range(found):
        candidates.enter(m, m.shortlist[at])
    return True


@routine
def _choose(m: Tables, history: Array, closed: bool, k: int, popularity: float, categories: Array) -> int:
    """Leaves the best k on the shortlist. Unless the candidates are `closed`, the history brings in more."""
    eligible = m.work.candidates
    if m.rules.blend:
        candidates.enter_covisits(m, history)
        if m.rules.repeats:
            candidates.note_repeats(m, history)
    eligible = eligible if closed else m.work.candidates
    features.describe_candidates(m)
    if m.rules.blend:
        blend.score_candidates(m, m.core.blend_average)
    for place in range(eligible):
        if retrieval.passes(m, m.candidates[place], categories):
            x = m.features[place * FEATURES :]
            score = m.candidate_scores[place] if m.rules.blend else features.embedding_score(x)
            shortlist.offer(m, k, m.candidates[place], score - f32(1 - popularity) * features.log_trend(x))
    return shortlist.close(m)


@lean_kernel
def answer(
    m: Tables,
    users: Array,
    recent: Array,
    personal: bool,
    source: int,
    listed: Array,
    denied: Array,
    categories: Array,
    include_seen: bool,
    popularity: float,
    found: Array,
    scores: Array,
) -> int:
    """For each user, fills a row of `found` with a count, whether the answer is personal, then the items.

    `listed` has a row of the source's items for each user, or one for all. Gives the number of users who need
    another source, whose count is NONE.
    """
    k, wanting = scores.shape[1], 0
    for query in range(len(users)):
        seen, idle = retrieval.visit_of(m, users[query], recent)
        history, own_list = seen if personal else seen[:0], listed[query % len(listed)]
        candidates.prefetch_covisits(m, history)
        features.read_history(m, history, idle)
        if not include_seen:
            candidates.mark_history(m, seen, candidates.EXCLUDED)
        for item in denied:
            m.marks[item] = candidates.EXCLUDED

        if source == ALLOWED:
            for item in own_list:
                if item != NONE:
                    candidates.enter(m, item)
        count = NONE
        if source == ALLOWED or _retrieve(m, source, own_list, k, popularity, categories):
            count = _choose(m, history, source == ALLOWED, k, popularity, categories)
        found[query, 0], found[query, 1], wanting = count, len(history) > 0, wanting + (count == NONE)
        for at in range(count):
            found[query, 2 + at], scores[query, at] = m.shortlist[at], m.shortlist_scores[at]
        candidates.clear(m, seen)
        for item in denied:
            m.marks[item] = 0
    return wanting


@lean_kernel
def spelling_length(m: Tables, found: Array) -> int:
    length = 0
    for query in range(len(found)):
        for item in found[query, 2 : 2 + found[query, 0]]:
            length += m.item_id_offsets[item + 1] - m.item_id_offsets[item] + 1
            prefetch(m.item_id_bytes, m.item_id_offsets[item])
    return length


@lean_kernel
def spell(m: Tables, found: Array, out: Array) -> None:
    """The ids of all that `answer` found, each followed by a byte that no id holds."""
    end = 0
    for query in range(len(found)):
        for item in found[query, 2 : 2 + found[query, 0]]:
            for at in range(m.item_id_offsets[item], m.item_id_offsets[item + 1]):
                out[end], end = m.item_id_bytes[at], end + 1
            out[end], end = ids.NOT_TEXT, end + 1
