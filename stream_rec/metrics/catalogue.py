"""Every metric, declared once. The exposition and docs/metrics.md follow from this list."""

from typing import Literal, NamedTuple

PREFIX = "stream_rec_"
LATENCY_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)


class Metric(NamedTuple):
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    help: str
    labels: tuple[str, ...] = ()
    """No label's value ever comes from a message or a request."""


_VARIANT = ("placement", "variant")
_RATE = (*_VARIANT, "metric")

QUESTIONS = {
    "Is it keeping up?": [
        Metric("events_total", "counter", "Messages read: accepted, ignored or rejected.", ("outcome", "reason")),
        Metric("skipped_values_total", "counter", "Bad list elements, prices and attributes in accepted messages."),
        Metric("source_up", "gauge", "0 while the brokers, a partition's leader or the topic are away, else 1."),
        Metric("lag_messages", "gauge", "Messages in the partition that are not read yet.", ("topic", "partition")),
        Metric("lag_seconds", "gauge", "How far reading is behind; 0 when caught up.", ("topic", "partition")),
        Metric("stage_seconds_total", "counter", "Time spent in each stage of the pipeline.", ("stage",)),
        Metric("start_time_seconds", "gauge", "When the process started, in seconds since 1970."),
    ],
    "Is it learning?": [
        Metric("clicks_total", "counter", "Clicks that the model has taken in over its life."),
        Metric("impressions_total", "counter", "Items in the shown lists that it has taken in."),
        Metric("trained_total", "counter", "Examples that the model has trained on over its life."),
        Metric("scored_total", "counter", "Clicks scored for live quality before they were learnt."),
        Metric("hit_ratio", "gauge", "Recent scored clicks whose item was in the top 20.", ("ranker",)),
        Metric("mean_reciprocal_rank", "gauge", "Recent mean of 1 / rank of the item, 0 past 20.", ("ranker",)),
        Metric("coverage_ratio", "gauge", "Share of the catalogue that appeared in the scored lists."),
        Metric("loss", "gauge", "Recent mean training loss."),
        Metric("gradient_size", "gauge", "Recent mean gradient from each kind of negative.", ("negative",)),
        Metric("effective_sample_size", "gauge", "How many of a click's negatives carry its gradient."),
        Metric("embedding_norm", "gauge", "Recent mean length of item and context vectors.", ("of",)),
        Metric("new_ids_total", "counter", "Users and items seen for the first time.", ("kind",)),
        Metric("diverged", "gauge", "1 if the weights are not finite. They are then never saved."),
    ],
    "Is it serving?": [
        Metric("snapshot_timestamp_seconds", "gauge", "When the snapshot last written or opened was made."),
        Metric("snapshot_interval_seconds", "gauge", "The configured time between snapshots."),
        Metric("unsaved_seconds", "gauge", "How long the oldest message in no snapshot has waited; 0 if none."),
        Metric("snapshot_size_bytes", "gauge", "Size of that snapshot."),
        Metric("snapshot_duration_seconds", "gauge", "Time taken to write the last snapshot."),
        Metric("snapshot_failures_total", "counter", "Snapshots that could not be saved or used.", ("step",)),
        Metric("index_recall_ratio", "gauge", "The index's recall at 20 against exact search."),
        Metric("requests_total", "counter", "HTTP queries, by status code.", ("query", "code")),
        Metric("request_duration_seconds", "histogram", "Time from taking up a query to its answer.", ("query",)),
        Metric("served_lists_total", "counter", "Lists for `http.served_to`: written or dropped.", ("outcome",)),
        Metric("answers_total", "counter", "Lists recommended to users: personal or fallback.", ("kind",)),
        Metric("placements_refused", "gauge", "1 while the settings file's latest edit is refused."),
    ],
    "Is it paying off?": [
        Metric("placement_users", "gauge", "Users who were shown this variant first.", _VARIANT),
        Metric("placement_impressions", "gauge", "Items shown to them.", _VARIANT),
        Metric("placement_clicks", "gauge", "Impressions that were clicked.", _VARIANT),
        Metric("placement_revenue", "gauge", "What they paid after their first list.", _VARIANT),
        Metric("placement_rate", "gauge", "`click_through`, `conversion` or `revenue_per_user`.", _RATE),
        Metric("experiment_lift_ratio", "gauge", "Over the control: `estimate`, `low` or `high`.", (*_RATE, "bound")),
        Metric("experiment_verdict", "gauge", "1 for the variant's present verdict.", (*_VARIANT, "verdict")),
        Metric("experiment_split_mismatch", "gauge", "1 if the users do not match the shares.", ("placement",)),
        Metric("unreadable_request_ids_total", "counter", "Lists, clicks and purchases with a foreign request id."),
    ],
    "Is it safe?": [
        Metric("ids", "gauge", "Users and items held.", ("kind",)),
        Metric("ids_limit", "gauge", "Users and items that may be held.", ("kind",)),
        Metric(
            "evictions_total", "counter", "Users and items dropped: at a `limit`, or for `age`.", ("kind", "reason")
        ),
        Metric("forgotten_users_total", "counter", "Users erased on request."),
        Metric("refused_clicks_total", "counter", "Clicks not learnt because their user was forgotten."),
        Metric("refused_values_total", "counter", "Attributes' values of the wrong type or past a limit."),
        Metric("hidden_items", "gauge", "Items kept off lists because the catalogue does not list them."),
        Metric("model_bytes", "gauge", "Memory that the model's arrays take."),
        Metric("memory_bytes", "gauge", "Resident memory, without mapped files that the kernel can drop."),
        Metric("memory_limit_bytes", "gauge", "The container's memory limit, else the machine's memory."),
        Metric("missed_offsets_total", "counter", "Offsets that retention removed before they were read."),
    ],
}

METRICS = {metric.name: metric for metrics in QUESTIONS.values() for metric in metrics}
