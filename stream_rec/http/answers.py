"""Answers as JSON: the same over HTTP and from the command line's `--json`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from stream_rec.ranking.answer import Answer, Reason

if TYPE_CHECKING:
    from stream_rec.engine.queries import Queries


class ScoredItem(Struct, gc=False):
    item: str
    score: Annotated[float, Meta(description="Higher is better. Comparable within one answer only.")]
    title: Annotated[str | None, Meta(description="Only on request; null if the catalogue has none.")] | UnsetType = (
        UNSET
    )
    available: (
        Annotated[bool, Meta(description="Only in `rank`, and then false: it is sold out or removed.")] | UnsetType
    ) = UNSET
    fields: Annotated[dict[str, Any], Meta(description="The attributes asked for; null if missing.")] | UnsetType = (
        UNSET
    )
    reasons: Annotated[list[Reason], Meta(description="Only with `explain`.")] | UnsetType = UNSET


class AnswerBody(Struct, gc=False):
    items: Annotated[list[ScoredItem], Meta(description="Best first.")]
    personal: Annotated[bool, Meta(description="False if nothing was known of the user or item asked about.")]
    snapshot: Annotated[str | None, Meta(description="The snapshot that answered; null for the live model.")]
    request_id: Annotated[str, Meta(description="Send it back with the list that was shown, and with clicks on it.")]
    cursor: Annotated[str | None, Meta(description="Asks for the next page; null if there is none.")]
    hints: Annotated[tuple[str, ...], Meta(description="What may be wrong with the query.")] | UnsetType = UNSET
    variant: Annotated[str, Meta(description="Only from a placement that has variants.")] | UnsetType = UNSET
    holdout: Annotated[bool, Meta(description="With `variant`. If true, show and log your own list.")] | UnsetType = (
        UNSET
    )


class AnswersBody(Struct, gc=False):
    answers: Annotated[list[AnswerBody], Meta(description="One for each user, in the order asked.")]


class VectorBody(Struct, gc=False):
    vector: Annotated[list[float], Meta(description="In the space of the FAISS index: dim + 1 numbers.")]


def answer_body(answer: Answer, titles_from: "Queries | None" = None) -> AnswerBody:
    items = [ScoredItem(found.item, found.score) for found in answer]
    for scored in items[len(items) - len(answer.unavailable) :]:
        scored.available = False
    if titles_from is not None:
        for scored, title in zip(items, titles_from.titles([scored.item for scored in items]), strict=True):
            scored.title = title
    for scored, fields in zip(items, answer.fields, strict=True) if answer.fields else ():
        scored.fields = fields
    for scored, reasons in zip(items, answer.reasons, strict=True) if answer.reasons else ():
        scored.reasons = reasons
    body = AnswerBody(items, answer.personal, answer.snapshot, answer.request_id, answer.cursor)
    if answer.hints:
        body.hints = answer.hints
    if answer.variant is not None:
        body.variant, body.holdout = answer.variant, answer.holdout
    return body


def answers_body(answers: Sequence[Answer], titles_from: "Queries | None" = None) -> AnswersBody:
    return AnswersBody([answer_body(answer, titles_from) for answer in answers])


to_json = msgspec.json.Encoder().encode
