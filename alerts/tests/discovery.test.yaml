rule_files: [../coverage.rules.yaml]
evaluation_interval: 1m
tests:
  - name: an uninstalled controller raises nothing, while a lost sidecar and a lost instance do
    interval: 1m
    input_series:
      - {series: 'stalewatch_discovery_successful{namespace="ops", job="standalone"}', values: 1x40 stale}
      - {series: 'stalewatch_verdict{namespace="ops", job="standalone", subject="removed", verdict="fresh"}', values: 1x4 stale}
      - {series: 'stalewatch_verdict{namespace="ops", job="standalone", subject="kept", verdict="fresh"}', values: 1x40 stale}
      - {series: 'stalewatch_verdict{namespace="ops", job="sidecars", subject="lost", verdict="fresh"}', values: 1x4 stale}
    promql_expr_test:
      - expr: group by (subject) (ALERTS{alertname="StalewatchSidecarGone", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{subject="lost"}', value: 1}]
      - expr: group by (subject) (ALERTS{alertname="StalewatchSidecarGone", alertstate="firing", subject="kept"})
        eval_time: 60m
        exp_samples: [{labels: '{subject="kept"}', value: 1}]

  - name: a discovery that keeps failing is a gap
    interval: 1m
    input_series:
      - {series: 'stalewatch_discovery_successful{namespace="ops", job="standalone"}', values: 0x35 1x10}
    promql_expr_test:
      - expr: group by (alertname, subject, gap) (ALERTS{alertstate="firing"})
        eval_time: 31m
        exp_samples: [{labels: '{alertname="StalewatchCoverageGap", subject="discovery", gap="discovery_incomplete"}', value: 1}]
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}
