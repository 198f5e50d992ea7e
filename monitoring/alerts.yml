# Prometheus alert rules. Add this file to `rule_files`, and tune the times to your jobs.
groups:
  - name: batchjobs
    rules:
      - alert: BatchjobsSilent
        expr: >-
          max by (application) (max_over_time(batchjobs_healthy[1d]))
          unless max by (application) (batchjobs_healthy)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No node of {{ $labels.application }} reports any more."

      - alert: BatchjobsUnhealthy
        expr: batchjobs_healthy == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A node of {{ $labels.application }} is unhealthy. Its log says why."

      - alert: BatchjobsSlotOverdue
        expr: time() - max by (application, key) (batchjobs_next_run_timestamp_seconds) > 300
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No node has claimed a slot of {{ $labels.key }} that was due 5 minutes ago."

      # A series is born at 1 with its first event, which increase() alone would miss.
      - alert: BatchjobsRunFailed
        expr: >-
          sum by (application, key) (
            (batchjobs_runs_total{outcome="failed"} unless batchjobs_runs_total offset 30m)
            or increase(batchjobs_runs_total{outcome="failed"}[30m])
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: "A run of {{ $labels.key }} failed. See `batchjobs runs`."

      - alert: BatchjobsSlotsSkipped
        expr: >-
          sum by (application, key, reason) (
            increase(batchjobs_skips_total{reason=~"an earlier run.*|max-queued.*|it misfired"}[1h])
          ) > 2
        labels: { severity: warning }
        annotations:
          summary: "Slots of {{ $labels.key }} keep being skipped: {{ $labels.reason }}."

      - alert: BatchjobsNoLeader
        expr: max by (application) (batchjobs_leader) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.application }} has no leader, so nothing runs."

      # Evaluate this one where the nodes of every datacenter are seen.
      - alert: BatchjobsNoActiveNode
        expr: max by (application) (batchjobs_active) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No node of {{ $labels.application }} is in active-datacenter, so nothing runs."

      - alert: BatchjobsSettingsRefused
        expr: increase(batchjobs_settings_reloads_total{outcome="refused"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.application }} refused a change of settings and kept the old ones."
