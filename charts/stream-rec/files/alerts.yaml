# Written by `python -m charts.generate` from charts/alerts.py.
# Plain Prometheus rules. The chart narrows the matcher on `job` to its own release.
groups:
  - name: stream-rec
    rules:
      - alert: StreamRecDown
        expr: |
          up{job!=""} == 0 and on (job) count_over_time(stream_rec_start_time_seconds{job!=""}[1d])
          or count by (job) (count_over_time(stream_rec_snapshot_interval_seconds{job!=""}[1d]))
            unless on (job) (stream_rec_snapshot_interval_seconds{job!=""} or up{job!=""} == 0)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: stream-rec does not answer scrapes, or its trainer is gone.
          runbook: docs/runbook.md#streamrecdown

      - alert: StreamRecSourceDown
        expr: |
          stream_rec_source_up{job!=""} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The brokers, a partition's leader or the topic are away.
          runbook: docs/runbook.md#streamrecsourcedown

      - alert: StreamRecLagGrowing
        expr: |
          sum by (job, instance) (stream_rec_lag_messages{job!=""}) >= sum by (job, instance) (stream_rec_lag_messages{job!=""} offset 10m)
          and max by (job, instance) (stream_rec_lag_seconds{job!=""}) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: stream-rec is behind, and is not catching up.
          runbook: docs/runbook.md#streamreclaggrowing

      - alert: StreamRecNothingConsumed
        expr: |
          sum by (job, instance) (increase(stream_rec_events_total{job!=""}[600s])) == 0
          unless sum by (job, instance) (stream_rec_lag_messages{job!=""}) == 0
          unless sum by (job, instance) (stream_rec_source_up{job!=""}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: stream-rec reads nothing, though its source is not known to be quiet.
          runbook: docs/runbook.md#streamrecnothingconsumed

      - alert: StreamRecMessagesRejected
        expr: |
          sum by (job, instance) (increase(stream_rec_events_total{job!="",outcome="rejected"}[900s])) > 50
          and sum by (job, instance) (increase(stream_rec_events_total{job!="",outcome="rejected"}[900s]))
            / sum by (job, instance) (increase(stream_rec_events_total{job!=""}[900s])) > 0.01 <= 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of messages are rejected.
          runbook: docs/runbook.md#streamrecmessagesrejected

      - alert: StreamRecMostMessagesDropped
        expr: |
          sum by (job, instance) (increase(stream_rec_events_total{job!="",outcome="rejected"}[900s])) > 50
            > sum by (job, instance) (increase(stream_rec_events_total{job!=""}[900s])) * 0.5
          or sum by (job, instance) (increase(stream_rec_events_total{job!="",outcome!="accepted"}[900s])) > 1000
            > sum by (job, instance) (increase(stream_rec_events_total{job!=""}[900s])) * 0.99
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Most messages are rejected or ignored.
          runbook: docs/runbook.md#streamrecmostmessagesdropped

      - alert: StreamRecQueriesFailing
        expr: |
          sum by (job, instance) (increase(stream_rec_requests_total{job!="",code=~"5.."}[300s]))
            > sum by (job, instance) (increase(stream_rec_requests_total{job!=""}[300s])) * 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of queries fail or are turned away.
          runbook: docs/runbook.md#streamrecqueriesfailing

      - alert: StreamRecSnapshotStale
        expr: |
          stream_rec_unsaved_seconds{job!=""}
            > 3 * stream_rec_snapshot_interval_seconds{job!=""} + 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: What stream-rec has learnt is in no snapshot yet.
          runbook: docs/runbook.md#streamrecsnapshotstale

      - alert: StreamRecReplicaStale
        expr: |
          stream_rec_snapshot_timestamp_seconds{job!=""} < on (job) group_left () max by (job) (
            stream_rec_snapshot_timestamp_seconds{job!=""} - 3 * stream_rec_snapshot_interval_seconds{job!=""}
          )
          unless stream_rec_snapshot_interval_seconds{job!=""}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A replica answers from a much older snapshot than the trainer's.
          runbook: docs/runbook.md#streamrecreplicastale

      - alert: StreamRecSnapshotFailing
        expr: |
          increase(stream_rec_snapshot_failures_total{job!=""}[900s]) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Snapshots keep failing.
          runbook: docs/runbook.md#streamrecsnapshotfailing

      - alert: StreamRecWorseThanTrending
        expr: |
          avg_over_time(stream_rec_hit_ratio{job!="",ranker="model"}[30m])
            < ignoring (ranker) avg_over_time(stream_rec_hit_ratio{job!="",ranker="trending"}[30m])
            - 0.02
          and stream_rec_scored_total{job!=""} >= 500
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The model predicts clicks worse than a list of what is trending.
          runbook: docs/runbook.md#streamrecworsethantrending

      - alert: StreamRecDiverged
        expr: |
          stream_rec_diverged{job!=""} == 1
        labels: {severity: critical}
        annotations:
          summary: The model's weights are not finite.
          runbook: docs/runbook.md#streamrecdiverged

      - alert: StreamRecDataMissed
        expr: |
          increase(stream_rec_missed_offsets_total{job!=""}[3600s]) > 0
          or stream_rec_missed_offsets_total{job!=""} > 0
            and on (job, instance) time() - stream_rec_start_time_seconds{job!=""} < 3600
        labels: {severity: warning}
        annotations:
          summary: Retention removed messages before stream-rec read them.
          runbook: docs/runbook.md#streamrecdatamissed

      - alert: StreamRecEvicting
        expr: |
          increase(stream_rec_evictions_total{job!="",reason="limit"}[3600s]) > 0
          or stream_rec_evictions_total{job!="",reason="limit"} > 0
            and on (job, instance) time() - stream_rec_start_time_seconds{job!=""} < 3600
        labels: {severity: warning}
        annotations:
          summary: The model is full, and evicts users or items.
          runbook: docs/runbook.md#streamrecevicting

      - alert: StreamRecMemoryNearLimit
        expr: |
          stream_rec_memory_bytes{job!=""} / stream_rec_memory_limit_bytes{job!=""} > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: stream-rec uses over 90% of its memory limit.
          runbook: docs/runbook.md#streamrecmemorynearlimit
