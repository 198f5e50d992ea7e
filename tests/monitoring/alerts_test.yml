rule_files: [../../monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a sound application raises nothing
    interval: 1m
    input_series:
      - { series: 'batchjobs_healthy{application="shop"}', values: 1x90 }
      - { series: 'batchjobs_leader{application="shop",instance="a"}', values: 1x90 }
      - { series: 'batchjobs_leader{application="shop",instance="b"}', values: 0x90 }
      - { series: 'batchjobs_active{application="shop",instance="a"}', values: 1x78 0x12 }
      - { series: 'batchjobs_active{application="shop",instance="b"}', values: 0x79 1x11 }
      - { series: 'batchjobs_next_run_timestamp_seconds{application="shop",key="sync"}', values: 60+60x90 }
      - { series: 'batchjobs_runs_total{application="shop",key="sync",outcome="succeeded"}', values: 1+1x90 }
      - { series: 'batchjobs_runs_total{application="shop",key="sync",outcome="failed"}', values: 4x90 }
      - { series: 'batchjobs_skips_total{application="shop",key="off",reason="do-process is false"}', values: 1+1x90 }
      - { series: 'batchjobs_settings_reloads_total{application="shop",outcome="refused"}', values: 0x90 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 80m, exp_samples: [] }

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'batchjobs_healthy{application="gone"}', values: 1x5 stale }
      - { series: 'batchjobs_healthy{application="shop"}', values: 0x30 }
      - { series: 'batchjobs_leader{application="shop"}', values: 0x30 }
      - { series: 'batchjobs_active{application="shop",instance="a"}', values: 1x10 0x20 }
      - { series: 'batchjobs_active{application="shop",instance="b"}', values: 0x30 }
      - { series: 'batchjobs_next_run_timestamp_seconds{application="shop",key="sync"}', values: 60x30 }
      - { series: 'batchjobs_runs_total{application="shop",key="sync",outcome="failed"}', values: _x15 1x15 }
      - { series: 'batchjobs_skips_total{application="shop",key="sync",reason="an earlier run was unfinished"}', values: 1+1x30 }
      - { series: 'batchjobs_settings_reloads_total{application="shop",outcome="refused"}', values: 0x15 1x15 }
    promql_expr_test:
      - expr: count by (alertname, application) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="BatchjobsSilent",application="gone"}', value: 1 }
          - { labels: '{alertname="BatchjobsUnhealthy",application="shop"}', value: 1 }
          - { labels: '{alertname="BatchjobsNoLeader",application="shop"}', value: 1 }
          - { labels: '{alertname="BatchjobsNoActiveNode",application="shop"}', value: 1 }
          - { labels: '{alertname="BatchjobsSlotOverdue",application="shop"}', value: 1 }
          - { labels: '{alertname="BatchjobsRunFailed",application="shop"}', value: 1 }
          - { labels: '{alertname="BatchjobsSlotsSkipped",application="shop"}', value: 1 }
          - { labels: '{alertname="BatchjobsSettingsRefused",application="shop"}', value: 1 }
