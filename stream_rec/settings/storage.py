"""Settings of what is kept on disk and published: the `[snapshot]` section."""

from pydantic import Field

from stream_rec.settings.properties import Options
from stream_rec.settings.section import Section


class SnapshotSettings(Section):
    every: float = Field(300, gt=0, description="Seconds between snapshots. None is written while nothing changes.")
    keep: int = Field(3, ge=2, le=1000, description="Newest snapshots kept.")
    keep_hours: float = Field(
        24,
        gt=0,
        description="How far back a rollback reaches: one more snapshot is kept from each quarter of this time. "
        "A forgotten user is gone from disk after it.",
    )
    publish: str | None = Field(
        None, min_length=1, description="Folder or `s3://bucket/prefix` that snapshots are copied to, for replicas."
    )
    s3: Options = Field(
        default_factory=dict,
        description="S3 options such as `endpoint`, `region`, `access_key_id` and `secret_access_key`. "
        "The usual `AWS_` variables work too.",
    )
    lease_seconds: float = Field(
        30,
        gt=0,
        allow_inf_nan=False,
        description="How long a trainer that died keeps another from publishing to the same place.",
    )
    follow_seconds: float = Field(
        2, gt=0, allow_inf_nan=False, description="How often a replica looks for a new snapshot."
    )
