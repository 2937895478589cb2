# Each alert has an entry under its name in docs/operations.md. They tell deployments apart by the
# label "job", so scrape all processes of one deployment, and no others, under one job. Those of readers and
# Kafka fire for each MySQL server of a list, with its name in the label "server".
groups:
  - name: rebuilder
    rules:
      - alert: RebuilderNoWorker
        expr: |
          (max by (job) (max_over_time(rebuilder_info[1d])) unless max by (job) (rebuilder_watermark_timestamp_seconds))
          or absent(rebuilder_info)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No worker is running, so cached keys are going stale."
          runbook: docs/operations.md#rebuildernoworker

      - alert: RebuilderNoReader
        expr: |
          max by (job, server) (rebuilder_reader_reading) == 0
          or (max by (job) (rebuilder_info) unless max by (job) (rebuilder_reader_reading))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No process is reading the binlog{{ with $labels.server }} of {{ . }}{{ end }}, so cached keys are going stale."
          runbook: docs/operations.md#rebuildernoreader

      - alert: RebuilderWatermarkOld
        expr: time() - (max by (job, rule) (rebuilder_watermark_timestamp_seconds) > 0) > 90
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Keys of rule {{ $labels.rule }} may be {{ $value | humanizeDuration }} out of date."
          runbook: docs/operations.md#rebuilderwatermarkold

      - alert: RebuilderWatermarkUnknown
        expr: max by (job, rule) (rebuilder_watermark_timestamp_seconds) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "It is not known how stale the keys of rule {{ $labels.rule }} are."
          runbook: docs/operations.md#rebuilderwatermarkunknown

      - alert: RebuilderEvidenceMissing
        expr: max by (job, evidence) (rebuilder_evidence_missing) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The watermark waits for a piece of evidence: {{ $labels.evidence }}."
          runbook: docs/operations.md#rebuilderevidencemissing

      - alert: RebuilderRuleBroken
        expr: max by (job, rule) (rebuilder_rule_broken) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Rule {{ $labels.rule }} no longer fits its tables."
          runbook: docs/operations.md#rebuilderrulebroken

      - alert: RebuilderMisfitTables
        expr: max by (job, rule) (rebuilder_rule_misfit_tables) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Tables that do not fit rule {{ $labels.rule }}: {{ $value }}."
          runbook: docs/operations.md#rebuildermisfittables

      - alert: RebuilderRuleUnmet
        expr: max by (job, rule) (rebuilder_rule_unmet) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "No dirty key of rule {{ $labels.rule }} has ever been in Redis, so its template may be wrong."
          runbook: docs/operations.md#rebuilderruleunmet

      - alert: RebuilderWrongKeys
        expr: sum by (job, rule) (increase(rebuilder_wrong_keys_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Verification found wrong keys of rule {{ $labels.rule }}."
          runbook: docs/operations.md#rebuilderwrongkeys

      - alert: RebuilderSweepingOften
        expr: sum by (job, rule) (increase(rebuilder_jobs_total{kind="sweep"}[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} is swept again and again."
          runbook: docs/operations.md#rebuildersweepingoften

      - alert: RebuilderJobStuck
        expr: max by (job, rule, kind) (rebuilder_job_pending{kind!="prefixes"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} job of rule {{ $labels.rule }} has been pending for an hour."
          runbook: docs/operations.md#rebuilderjobstuck

      - alert: RebuilderDeletingInstead
        expr: |
          sum by (job, rule) (rate(rebuilder_fallbacks_total{reason!="refused"}[5m]))
          / sum by (job, rule) (rate(rebuilder_keys_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the dirty keys of rule {{ $labels.rule }} are deleted because their rebuild fails."
          runbook: docs/operations.md#rebuilderdeletinginstead

      - alert: RebuilderUncacheable
        expr: sum by (job, rule, reason) (increase(rebuilder_uncacheable_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Keys of rule {{ $labels.rule }} have no value to store ({{ $labels.reason }})."
          runbook: docs/operations.md#rebuilderuncacheable

      - alert: RebuilderFilterNotAnswering
        expr: max by (job, rule) (rebuilder_bloom_answering) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The bloom filter of rule {{ $labels.rule }} lets every miss through to MySQL."
          runbook: docs/operations.md#rebuilderfilternotanswering

      - alert: RebuilderFilterFull
        expr: max by (job, rule) (rebuilder_bloom_fill_ratio) > 0.7
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The bloom filter of rule {{ $labels.rule }} holds far more keys than it was sized for."
          runbook: docs/operations.md#rebuilderfilterfull

      - alert: RebuilderFenceInexact
        expr: max by (job, server) (rebuilder_reader_fence_exact == 0 and rebuilder_reader_reading == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The fence is only a delay, so a slow commit can leave an old value in Redis."
          runbook: docs/operations.md#rebuilderfenceinexact

      - alert: RebuilderReplicaPassedOver
        expr: max by (job, server) (rebuilder_reader_replicas_passed_over) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A replica is down or behind, and holds the watermark back."
          runbook: docs/operations.md#rebuilderreplicapassedover

      - alert: RebuilderPositionNotSaved
        expr: |
          sum by (job, server) (rate(rebuilder_reader_position_saves_total{result="error"}[5m])) > 0
          unless sum by (job, server) (rate(rebuilder_reader_position_saves_total{result="ok"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The reader cannot save its position."
          runbook: docs/operations.md#rebuilderpositionnotsaved

      - alert: RebuilderGap
        expr: |
          sum by (job, server) (increase(rebuilder_reader_gaps_total[30m])) > 0
          or sum by (job, server) (increase(rebuilder_kafka_gaps_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Changes were gone before they were read, so every rule was swept."
          runbook: docs/operations.md#rebuildergap

      - alert: RebuilderRedisLoss
        expr: sum by (job) (increase(rebuilder_redis_losses_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A Redis master restarted, failed over or was emptied."
          runbook: docs/operations.md#rebuilderredisloss

      - alert: RebuilderDeadLetters
        expr: |
          sum by (job, server) (increase(rebuilder_kafka_dead_letters_total[30m])) > 0
          or sum by (job, server) (increase(rebuilder_topics_dead_letters_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages in Kafka could not be decoded."
          runbook: docs/operations.md#rebuilderdeadletters
