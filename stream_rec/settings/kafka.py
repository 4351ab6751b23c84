"""Settings of the Kafka source: the `[source.kafka]` section."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from stream_rec.settings.properties import Properties
from stream_rec.settings.section import Section


class KafkaSettings(Section):
    properties: Properties = Field(
        default_factory=dict,
        description="Any librdkafka settings, such as `sasl.password`. An underscore in a name stands for a dot.",
    )
    msk_iam_region: str | None = Field(
        None,
        pattern=r"^[a-z0-9-]+$",
        description="Log in to Amazon MSK in this region with IAM, as the AWS SDK's usual credentials say.",
    )
    oauth_token_file: Path | None = Field(
        None, description="Log in with the OAUTHBEARER token in this file, which is read again every minute."
    )
    group: str | None = Field(
        None,
        min_length=1,
        description="Consumer group that offsets are committed to, for lag tools only. "
        "By default the model's own: `stream-rec-` and its id.",
    )
    dead_letter_topic: str | None = Field(None, description="Topic that gets every rejected message whole.")
    wait_seconds: float = Field(10, gt=0, le=86400, description="How long to wait at start for the brokers to answer.")
    prefetch_mb: int = Field(16, ge=1, le=1024, description="Megabytes of messages that the client fetches ahead.")
    merge_events: int = Field(
        1_000_000,
        ge=1000,
        description="About how many messages are held at most while partitions are merged into time order.",
    )
    merge_wait_seconds: float = Field(
        5, ge=0, description="How long the merge waits for a partition that has a backlog but sends nothing."
    )
    refresh_seconds: float = Field(
        10, gt=0, description="How often to look for new partitions and topics, and for a topic that was made again."
    )
    if_replaced: Literal["stop", "restart"] = Field(
        "stop",
        description="When a topic or cluster is not the one whose offsets are stored: `stop` with an error, "
        "or `restart` reading it as a new topic and keep the model.",
    )

    @model_validator(mode="after")
    def _one_token_source(self) -> Self:
        if self.msk_iam_region and self.oauth_token_file:
            raise ValueError("set msk_iam_region or oauth_token_file, not both")
        return self
