rule_files: [../freshness.rules.yaml, ../coverage.rules.yaml]
evaluation_interval: 1m
tests:
  - name: a workload with no ready pod pages once, with or without a Lease
    interval: 1m
    input_series:
      - {series: 'stalewatch_coverage_gaps{namespace="ops", subject="shop", cause="not_running"}', values: 1x20 stale}
      - {series: 'stalewatch_coverage_gaps{namespace="ops", subject="shop", cause="witness_down"}', values: 1x20 stale}
      - {series: 'stalewatch_coverage_gaps{namespace="ops", subject="till", cause="not_running"}', values: 1x20 stale}
      - {series: 'stalewatch_leader_live{namespace="ops", subject="till"}', values: 0x20 1x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: StalewatchNoLeader, exp_alerts: []}
      - eval_time: 5m
        alertname: StalewatchNoLeader
        exp_alerts:
          - exp_labels: {namespace: ops, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller has no live leader, or no ready pod.
              description: "No replica of shop is ready, though its workload wants some. Run: kubectl get deployments,statefulsets,daemonsets --all-namespaces"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchNoLeader.md
          - exp_labels: {namespace: ops, subject: till, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller has no live leader, or no ready pod.
              description: "No replica of till is ready, though its workload wants some. Run: kubectl get deployments,statefulsets,daemonsets --all-namespaces"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchNoLeader.md
      - {eval_time: 15m, alertname: StalewatchVerdictUnknown, exp_alerts: []}
      - {eval_time: 25m, alertname: StalewatchNoLeader, exp_alerts: []}

  - name: a controller that was scaled to zero is only noted, and mutes no namesake
    interval: 1m
    input_series:
      - {series: 'stalewatch_coverage_gaps{namespace="dev", subject="shop", cause="scaled_to_zero"}', values: _ 1x40}
      - {series: 'stalewatch_coverage_gaps{namespace="dev", subject="shop", cause="witness_down"}', values: 1x40}
      - {series: 'stalewatch_leader_live{namespace="dev", subject="shop"}', values: 0x40}
      - {series: 'stalewatch_verdict{namespace="dev", subject="shop", stage="reconciled", verdict="stale"}', values: 1x40}
      - {series: 'stalewatch_staleness_seconds{namespace="dev", subject="shop", stage="reconciled"}', values: 400+60x40}
      - {series: 'stalewatch_leader_live{namespace="ops", subject="shop"}', values: 0x40}
    promql_expr_test:
      - expr: group by (alertname, namespace, gap) (last_over_time(ALERTS{alertstate="firing"}[40m]))
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="StalewatchCoverageGap", namespace="dev", gap="scaled_to_zero"}', value: 1}
          - {labels: '{alertname="StalewatchNoLeader", namespace="ops"}', value: 1}
