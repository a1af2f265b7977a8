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

  - name: a sidecar that goes with a workload that is scaled to zero is not lost, until the workload is back without it
    interval: 1m
    input_series:
      - {series: 'stalewatch_verdict{namespace="shop", subject="till", verdict="fresh"}', values: 1x4 stale}
      - {series: 'stalewatch_subject_info{namespace="shop", subject="till", workload_namespace="shop", workload="till"}', values: 1x4 stale}
      - {series: 'stalewatch_subject_info{namespace="ops", subject="shop/till", workload_namespace="shop", workload="till"}', values: 1x70}
      - {series: 'stalewatch_coverage_gaps{namespace="ops", subject="shop/till", cause="scaled_to_zero"}', values: _x6 1x34 stale}
      # Its namesake in another namespace has lost its sidecar.
      - {series: 'stalewatch_verdict{namespace="bar", subject="till", verdict="fresh"}', values: 1x4 stale}
      - {series: 'stalewatch_subject_info{namespace="bar", subject="till", workload_namespace="bar", workload="till"}', values: 1x4 stale}
      - {series: 'kube_deployment_spec_replicas{namespace="bar", deployment="till"}', values: 1x70}
      # No standalone instance knows this one.
      - {series: 'stalewatch_verdict{namespace="bank", subject="vault", verdict="fresh"}', values: 1x4 stale}
      - {series: 'stalewatch_subject_info{namespace="bank", subject="vault", workload_namespace="bank", workload="vault"}', values: 1x4 stale}
      - {series: 'kube_deployment_spec_replicas{namespace="bank", deployment="vault"}', values: 1x4 0x66}
    promql_expr_test:
      - expr: &gone group by (namespace) (ALERTS{alertname="StalewatchSidecarGone", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{namespace="bar"}', value: 1}]
      - expr: *gone
        eval_time: 60m
        exp_samples: [{labels: '{namespace="bar"}', value: 1}, {labels: '{namespace="shop"}', value: 1}]
