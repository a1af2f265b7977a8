# Every alert that reads a counter tells an old count from a new one.
rule_files: [../*.rules.yaml]
evaluation_interval: 1m
tests:
  - name: a new Prometheus beside a day-old sidecar in which every counter has risen
    interval: 1m
    input_series:
      - series: process_start_time_seconds{pod="a"}
        values: -86400x70
      - series: stalewatch_subject_local{pod="a", subject="shop"}
        values: 1x70
      - series: stalewatch_stale_writes_total{pod="a", subject="shop", resource="secrets", kind="revived"}
        values: 3x70
      - series: stalewatch_stale_writes_total{pod="a", subject="shop", resource="pods", kind="overwrote"}
        values: 3x70
      - series: stalewatch_version_regressions_total{pod="a", subject="shop", resource="pods"}
        values: 3x70
      - series: stalewatch_api_warnings_total{pod="a", subject="shop", group="example.com", resource="widgets", kind="unknown_field"}
        values: 3x70
      - series: stalewatch_watch_errors_total{pod="a", subject="shop", resource="pods", reason="network"}
        values: 900x70
      - series: stalewatch_episodes_total{pod="a", subject="shop", resource="pods", stage="cached"}
        values: 30x70
      - series: stalewatch_heals_total{pod="a", subject="shop", resource="pods"}
        values: 30x70
      - series: stalewatch_verdict_seconds_total{pod="a", subject="shop", resource="pods", stage="cached", verdict="stale"}
        values: 9000x70
      - series: stalewatch_verdict_seconds_total{pod="a", subject="shop", resource="pods", stage="cached", verdict="unknown"}
        values: 9000x70
      - series: stalewatch_crd_loosenings_total{pod="a", subject="shop", resource="widgets"}
        values: 3x70
      - series: stalewatch_crd_changes_total{pod="a", subject="shop", resource="widgets", change="schema"}
        values: 9x70
      - series: stalewatch_rights_refusals_total{pod="a", subject="shop"}
        values: 90x70
      - series: stalewatch_rights{pod="a", subject="shop", state="missing", risk="high"}
        values: 1x70
      - series: stalewatch_evidence_dropped_total{pod="a"}
        values: 90x70
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[2h])', eval_time: 70m, exp_samples: []}

  - name: a new sidecar has counted something before its first scrape
    interval: 1m
    input_series:
      - series: process_start_time_seconds{pod="a"}
        values: _x10 570x50
      - series: stalewatch_version_regressions_total{pod="a", subject="shop", resource="pods"}
        values: _x10 1x50
      - series: stalewatch_evidence_dropped_total{pod="a"}
        values: _x10 7x50
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="StalewatchVersionRegression"}', value: 1}
          - {labels: '{alertname="StalewatchEvidenceDropped"}', value: 1}
      - {expr: ALERTS, eval_time: 45m, exp_samples: []}

  - name: an old sidecar meets a resource for the first time, and its first sample already has a count
    interval: 1m
    input_series:
      - series: process_start_time_seconds{pod="a"}
        values: -86400x70
      - series: stalewatch_subject_local{pod="a", subject="shop"}
        values: 1x70
      - series: stalewatch_stale_writes_total{pod="a", subject="shop", resource="pods", kind="overwrote"}
        values: _x10 1x60
      - series: stalewatch_version_regressions_total{pod="a", subject="shop", resource="pods"}
        values: _x10 1x60
      - series: stalewatch_api_warnings_total{pod="a", subject="shop", group="example.com", resource="widgets", kind="unknown_field"}
        values: _x10 1x60
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="StalewatchStaleWrite"}', value: 1}
          - {labels: '{alertname="StalewatchVersionRegression"}', value: 1}
          - {labels: '{alertname="StalewatchCRDDrift"}', value: 1}
      - {expr: ALERTS, eval_time: 50m, exp_samples: []}
