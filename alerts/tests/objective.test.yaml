# The freshness objective and its burn rates.
rule_files: [../objective.rules.yaml]
evaluation_interval: 1m
tests:
  - name: two replicas and two stages burn once, across a counter reset
    interval: 1m
    input_series:
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0x360 6+6x29 6+6x59 360x60
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="handled"}
        values: 0x360 6+6x29 6+6x59 360x60
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0x360 6+6x29 6+6x59 360x60
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="stale", resource="configmaps", stage="handled"}
        values: 0x360 6+6x29 6+6x59 360x60
    alert_rule_test:
      - {eval_time: 365m, alertname: StalewatchBudgetBurnFast, exp_alerts: []}
      - eval_time: 440m
        alertname: StalewatchBudgetBurnFast
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller is spending its freshness budget fast.
              description: "shop was stale for about 360 s of the last hour. At this rate a 30-day budget lasts five days or less. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchBudgetBurnFast.md
      - {eval_time: 490m, alertname: StalewatchBudgetBurnFast, exp_alerts: []}
    promql_expr_test:
      - expr: round(sum(subject:stalewatch_stale:ratio_rate5m), 0.001)
        eval_time: 392m
        exp_samples: [{labels: '{}', value: 0.1}]

  - name: the burn follows the subject from pod to pod, and ends when its series vanish
    interval: 1m
    input_series:
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0x360 6+6x39 stale
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: _x398 0+6x42 stale
    alert_rule_test:
      - eval_time: 440m
        alertname: StalewatchBudgetBurnFast
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller is spending its freshness budget fast.
              description: "shop was stale for about 360 s of the last hour. At this rate a 30-day budget lasts five days or less. Run: kubectl -n ops port-forward b 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchBudgetBurnFast.md
      - {eval_time: 480m, alertname: StalewatchBudgetBurnFast, exp_alerts: []}

  - name: two replicas burn slowly, across a counter reset, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0+0.33x450 0.33+0.33x450 stale
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0+0.33x450 0.33+0.33x450 stale
    alert_rule_test:
      - {eval_time: 60m, alertname: StalewatchBudgetBurnSlow, exp_alerts: []}
      - eval_time: 900m
        alertname: StalewatchBudgetBurnSlow
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: info, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller is on course to miss its freshness objective.
              description: "shop was stale for about 297 s of the last day. At this rate a 30-day budget runs out early. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchBudgetBurnSlow.md
      - {eval_time: 1270m, alertname: StalewatchBudgetBurnSlow, exp_alerts: []}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="StalewatchBudgetBurnFast", alertstate="firing"}[1270m])
        eval_time: 1270m
        exp_samples: []

  - name: under a Prometheus as new as itself, a subject of standalone mode is stale for 12 minutes
    interval: 1m
    input_series:
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="widgets", stage="reconciled"}
        values: 0x6 0+60x12 720x70
    alert_rule_test:
      - eval_time: 19m
        alertname: StalewatchBudgetBurnFast
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller is spending its freshness budget fast.
              description: "shop was stale for about 720 s of the last hour. At this rate a 30-day budget lasts five days or less. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchBudgetBurnFast.md
      - eval_time: 80m
        alertname: StalewatchBudgetBurnSlow
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: info, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller is on course to miss its freshness objective.
              description: "shop was stale for about 720 s of the last day. At this rate a 30-day budget runs out early. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchBudgetBurnSlow.md

  - name: a sidecar and a standalone instance see the same burn
    interval: 1m
    input_series:
      - series: stalewatch_verdict_seconds_total{namespace="ops", subject="shop", verdict="stale", stage="reconciled"}
        values: 0+60x20
      - series: stalewatch_subject_local{namespace="ops", subject="shop"}
        values: 1x20
      - series: stalewatch_verdict_seconds_total{namespace="stalewatch", subject="shop", verdict="stale", stage="reconciled"}
        values: 0+60x20
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{namespace="ops"}', value: 1}]

  - name: twenty stale seconds in the first minutes of a Prometheus
    interval: 1m
    input_series:
      - series: stalewatch_verdict_seconds_total{subject="shop", verdict="stale", stage="cached"}
        values: 0 0 20x120
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[2h])', eval_time: 2h, exp_samples: []}

  - name: a new subject is stale for 15 seconds soon after it starts
    interval: 1m
    input_series:
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: _x400 0 0 15x120
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[520m])
        eval_time: 520m
        exp_samples: []

  - name: unknown time and standby time spend no budget
    interval: 1m
    input_series:
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0x120
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="configmaps", stage="cached"}
        values: 0+60x120
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="standby", resource="configmaps", stage="cached"}
        values: 0+60x120
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[120m])
        eval_time: 120m
        exp_samples: []

  - name: the worst verdict of a stage hides the better ones
    interval: 1m
    input_series:
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="fresh", resource="configmaps", stage="cached"}
        values: 1x9
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="pods", stage="cached"}
        values: 0 0 1x7
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0x3 1x5
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="c", subject="shop", verdict="standby", resource="configmaps", stage="cached"}
        values: 1x9
    promql_expr_test:
      - expr: sum(count_over_time(subject_stage:stalewatch_verdict:worst{verdict="fresh"}[1h]))
        eval_time: 9m
        exp_samples: [{labels: '{}', value: 2}]
      - expr: sum(count_over_time(subject_stage:stalewatch_verdict:worst{verdict="unknown"}[1h]))
        eval_time: 9m
        exp_samples: [{labels: '{}', value: 2}]
      - expr: sum(count_over_time(subject_stage:stalewatch_verdict:worst{verdict="stale"}[1h]))
        eval_time: 9m
        exp_samples: [{labels: '{}', value: 6}]

  - name: time with a gap in coverage is not time proven fresh
    interval: 1m
    input_series:
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="fresh", resource="secrets", stage="cached"}
        values: 1x9
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="secrets", stage="cached"}
        values: 0x9
      - series: stalewatch_coverage_gaps{cluster="eu", namespace="ops", pod="a", subject="shop", cause="not_hooked"}
        values: 1x3 stale
    promql_expr_test:
      - expr: sum by (verdict) (count_over_time(subject_stage:stalewatch_verdict:worst[1h]))
        eval_time: 9m
        exp_samples: [{labels: '{verdict="unknown"}', value: 4}, {labels: '{verdict="fresh"}', value: 6}]
