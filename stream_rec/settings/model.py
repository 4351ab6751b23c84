"""Settings of the model: the keyword arguments of `Recommender`, and the `[model]` section."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from stream_rec.settings.section import Section

LossName = Literal["softmax", "full-softmax", "bpr", "logistic", "gramian"]
SamplerName = Literal["mixed", "uniform", "popularity", "geometric", "in-batch", "adaptive", "kernel"]

FIXED_FOR_LIFE = ("dim", "loss", "sampler")
"""A stored model cannot go on under other values of these."""
_FOR_EVER_DAYS = 1e30


class ModelSettings(Section):
    dim: int = Field(64, ge=16, le=512, multiple_of=16, description="Numbers in an embedding.")
    loss: LossName = Field("softmax", description="What training minimises.")
    sampler: SamplerName = Field("mixed", description="Where negatives come from.")
    negatives: int = Field(16, ge=1, le=1024, description="Negatives that each click is scored against.")
    popularity_share: float = Field(0.5, ge=0, le=1, description="Of `mixed` negatives, those drawn by popularity.")
    adaptive_share: float = Field(0.25, ge=0, le=1, description="Those drawn adaptively. The rest are uniform.")
    blend: bool = Field(True, description="Rank by the learned reranker. If false, by the embeddings and trend alone.")
    effort: Literal["thorough", "fast"] = Field(
        "thorough", description="`thorough` spends up to 15 CPU-seconds more on the first two million clicks."
    )
    seed: int = Field(0, ge=0, lt=2**63, description="Seed of all random draws.")
    threads: int = Field(1, ge=1, le=16, description="Cores that train. Above 1, weights differ from run to run.")
    repeats: bool = Field(False, description="Train on items that a user comes back to, and recommend them again.")
    long_tail: float = Field(0.0, ge=0, le=1, description="0 ranks by chance of a click; 1 gives popularity no say.")
    unlisted: Literal["auto", "hide", "show"] = Field(
        "auto",
        description="Whether items that the catalogue does not list are recommended. `auto` hides them while it covers "
        "nearly all recent clicks.",
    )
    index: Literal["auto", "exact", "approximate"] = Field(
        "auto", description="How the embeddings are searched. `auto` chooses by the size of the catalogue."
    )
    memory_mb: float | None = Field(
        None,
        gt=0,
        le=2**40,
        description="Megabytes for this model and its snapshots. Default: what the program leaves of the memory limit. "
        "Set it where a process holds several models.",
    )
    max_users: int | None = Field(None, ge=16, lt=2**63, description="Users kept. Default: what fits the memory limit.")
    max_items: int | None = Field(None, ge=16, lt=2**63, description="Items kept. Default: what fits the memory limit.")
    max_history: int = Field(4096, ge=16, le=32768, description="Clicks kept for one user.")
    user_days: float | None = Field(None, gt=0, description="Days with no click until a user expires. Default: never.")
    item_days: float | None = Field(None, gt=0, description="Days with no click until an item expires. Default: never.")

    @field_validator("user_days", "item_days")
    @classmethod
    def _never_for_infinity(cls, days: float | None) -> float | None:
        """Reads infinity as never. A snapshot stores the settings as JSON, which has no infinity."""
        return None if days is None or days >= _FOR_EVER_DAYS else days

    @model_validator(mode="after")
    def _refuse_senseless_pairs(self) -> Self:
        if self.loss in ("full-softmax", "gramian") and self.sampler != "mixed":
            raise ValueError(f"loss {self.loss!r} draws no negatives, so sampler {self.sampler!r} would do nothing")
        if self.popularity_share + self.adaptive_share > 1:
            raise ValueError("popularity_share and adaptive_share add up to more than 1")
        if self.sampler == "kernel" and self.loss != "softmax":
            raise ValueError(f"sampler 'kernel' stands in for a softmax, so it cannot serve loss {self.loss!r}")
        if self.loss == "full-softmax" and self.threads > 1:
            raise ValueError("loss 'full-softmax' writes every item at every step, so it cannot use several threads")
        return self
