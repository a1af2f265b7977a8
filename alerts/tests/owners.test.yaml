# Alerts say whose their subject is, and name its Lease and workload.
rule_files: [../attribution.rules.yaml, ../freshness.rules.yaml, ../coverage.rules.yaml]
group_eval_order: [stalewatch-attribution, stalewatch-freshness, stalewatch-coverage]
evaluation_interval: 1m
tests:
  - name: a subject's own team wins over its target's, which stands in where it has none
    interval: 1m
    input_series:
      - {series: 'stalewatch_leader_live{namespace="stalewatch", team="platform", subject="shop"}', values: 0x10}
      - {series: 'stalewatch_subject_info{namespace="stalewatch", team="platform", subject="shop", exported_team="payments", workload_namespace="shops", workload="web"}', values: 1x10}
      - {series: 'stalewatch_leader_info{namespace="stalewatch", team="platform", subject="shop", lease_namespace="locks", lease="shop-leader"}', values: 1x10}
      - {series: 'stalewatch_coverage_gaps{namespace="stalewatch", team="platform", subject="till", cause="not_running"}', values: 1x10}
      - {series: 'stalewatch_subject_info{namespace="stalewatch", team="platform", subject="till", workload_namespace="tills", workload="manager"}', values: 1x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: StalewatchNoLeader
        exp_alerts:
          - exp_labels: {namespace: stalewatch, subject: shop, team: payments, workload_namespace: shops, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller has no live leader, or no ready pod.
              description: "No replica of shop holds and renews its Lease, so nothing is reconciled. Run: kubectl -n locks describe lease shop-leader"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchNoLeader.md
          - exp_labels: {namespace: stalewatch, subject: till, team: platform, workload_namespace: tills, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller has no live leader, or no ready pod.
              description: "No replica of till is ready, though its workload wants some. Run: kubectl -n tills get deployments,statefulsets,daemonsets manager --ignore-not-found"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchNoLeader.md

  - name: replicas that disagree on their team make one alert, and a namesake in another cluster keeps its own
    interval: 1m
    input_series:
      - {series: 'stalewatch_leader_live{cluster="eu", namespace="ops", pod="a", subject="shop"}', values: 0x10}
      - {series: 'stalewatch_subject_info{cluster="eu", namespace="ops", pod="a", subject="shop"}', values: 1x10}
      - {series: 'stalewatch_subject_info{cluster="eu", namespace="ops", pod="b", subject="shop", team="blue"}', values: 1x10}
      - {series: 'stalewatch_subject_info{cluster="eu", namespace="ops", pod="c", subject="shop", team="red"}', values: _x2 1x8}
      - {series: 'stalewatch_leader_live{cluster="us", namespace="ops", pod="a", subject="shop"}', values: 0x10}
    promql_expr_test:
      - expr: count by (cluster, team) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{cluster="eu", team="blue"}', value: 1}, {labels: '{cluster="us"}', value: 1}]

  - name: the team hears that its subject has gone, and that its target is down
    interval: 1m
    input_series:
      - {series: 'stalewatch_verdict{namespace="ops", subject="shop", verdict="fresh"}', values: 1x5 stale}
      - {series: 'stalewatch_subject_info{namespace="ops", subject="shop", team="payments", workload_namespace="ops"}', values: 1x5 stale}
      - {series: 'up{namespace="tills", container="stalewatch", team="retail"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname, team, workload_namespace) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="StalewatchSidecarGone", team="payments", workload_namespace="ops"}', value: 1}
          - {labels: '{alertname="StalewatchSidecarDown", team="retail"}', value: 1}

  - name: a sidecar's alert goes to the team that only the standalone instance knows, and a namesake's does not
    interval: 1m
    input_series:
      - {series: 'stalewatch_leader_live{namespace="stalewatch", subject="shop"}', values: 0x10}
      - {series: 'stalewatch_subject_info{namespace="stalewatch", subject="shop", team="payments", workload_namespace="shops"}', values: 1x10}
      - {series: 'stalewatch_leader_live{namespace="shops", subject="shop"}', values: 0x10}
      - {series: 'stalewatch_subject_local{namespace="shops", subject="shop"}', values: 1x10}
      - {series: 'stalewatch_subject_info{namespace="shops", subject="shop", workload_namespace="shops"}', values: 1x10}
      - {series: 'stalewatch_leader_live{namespace="other", subject="shop"}', values: 0x10}
      - {series: 'stalewatch_subject_local{namespace="other", subject="shop"}', values: 1x10}
      - {series: 'stalewatch_subject_info{namespace="other", subject="shop", workload_namespace="other"}', values: 1x10}
    promql_expr_test:
      - expr: count by (namespace, team) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{namespace="shops", team="payments"}', value: 1}, {labels: '{namespace="other"}', value: 1}]

  - name: a failed scrape does not take the team from an alert
    interval: 1m
    input_series:
      - {series: 'stalewatch_verdict{subject="shop", resource="secrets", stage="cached", verdict="stale"}', values: 1x3 stale 1x3}
      - {series: 'stalewatch_staleness_seconds{subject="shop", resource="secrets", stage="cached"}', values: 90x3 stale 90x3}
      - {series: 'stalewatch_subject_info{subject="shop", team="payments"}', values: 1x3 stale 1x3}
    promql_expr_test:
      - expr: sum by (team) (count_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 8m
        exp_samples: [{labels: '{team="payments"}', value: 9}]

  - name: one slow or broken object is noted, and no warning
    interval: 1m
    input_series:
      - {series: 'stalewatch_verdict_seconds_total{subject="shop", resource="a", verdict="unknown"}', values: 0+60x40}
      - {series: 'stalewatch_cause{subject="shop", resource="a", cause="reconcile_unfinished"}', values: 1x40}
      - {series: 'stalewatch_verdict_seconds_total{subject="shop", resource="b", verdict="unknown"}', values: 0+60x40}
      - {series: 'stalewatch_cause{subject="shop", resource="b", cause="failure_unchanged"}', values: 1x40}
    promql_expr_test:
      - expr: count by (alertname, gap) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{alertname="StalewatchCoverageGap", gap="status_undecided"}', value: 1}]
