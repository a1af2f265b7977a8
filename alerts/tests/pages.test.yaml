# What a page says, and that one fault gives one.
rule_files: [../freshness.rules.yaml, ../definitions.rules.yaml]
evaluation_interval: 1m
tests:
  - name: a Secret that was only created is no revocation, and the page says when it is over
    interval: 1m
    input_series:
      - series: stalewatch_verdict{namespace="ops", pod="a", subject="shop", verdict="stale", resource="secrets", stage="delivered"}
        values: 0 1 1 0x9
      - series: stalewatch_staleness_seconds{namespace="ops", pod="a", subject="shop", resource="secrets", stage="delivered"}
        values: 0 72 132 0x9
      - series: stalewatch_divergent_objects{namespace="ops", pod="a", subject="shop", reason="missing", resource="secrets", stage="delivered"}
        values: 0 1 1 0x9
      - series: stalewatch_divergent_objects{namespace="ops", pod="a", subject="shop", reason="ghost", resource="secrets", stage="delivered"}
        values: 0 0 2 0x9
      - series: stalewatch_verdict{namespace="ops", pod="a", subject="shop", verdict="unknown", resource="secrets", stage="delivered"}
        values: 0 0 0 0 1x8
    alert_rule_test:
      - eval_time: 1m
        alertname: StalewatchIdentityStale
        exp_alerts:
          - exp_labels: &identity {namespace: ops, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: PR.AA-05, owasp_nhi: "NHI1:2025"}
            exp_annotations:
              summary: &summary A controller holds stale Secrets, ServiceAccounts or RBAC objects.
              description: "shop has been missing a change for 72 s. Created, and not seen yet: 1. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: &runbook https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchIdentityStale.md
      - eval_time: 2m
        alertname: StalewatchIdentityStale
        exp_alerts:
          - exp_labels: *identity
            exp_annotations:
              summary: *summary
              description: "shop has been missing a change for 132 s. Deleted, and still held: 2. Created, and not seen yet: 1. It may still use a credential or right that was revoked or rotated. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: *runbook
      - eval_time: 3m
        alertname: StalewatchIdentityStale
        exp_alerts:
          - exp_labels: *identity
            exp_annotations:
              summary: *summary
              description: "shop was 132 s behind, and has caught up. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: *runbook
      - eval_time: 4m
        alertname: StalewatchIdentityStale
        exp_alerts:
          - exp_labels: *identity
            exp_annotations:
              summary: *summary
              description: "shop was 132 s behind, and stalewatch can no longer tell whether it is. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: *runbook
      - {eval_time: 7m, alertname: StalewatchIdentityStale, exp_alerts: []}

  - name: a sidecar speaks for a standalone instance, which still raises what only it sees
    interval: 1m
    input_series:
      - {series: 'stalewatch_subject_local{namespace="ops", subject="shop"}', values: 1x30}
      - {series: 'stalewatch_subject_local{namespace="dev", subject="shop"}', values: 1x30}
      - {series: 'stalewatch_subject_local{namespace="central", subject="shop"}', values: 0x30}
      - {series: 'stalewatch_leader_live{namespace="ops", subject="shop"}', values: 0x30}
      - {series: 'stalewatch_leader_live{namespace="dev", subject="shop"}', values: 0x30}
      - {series: 'stalewatch_leader_live{namespace="central", subject="shop"}', values: 0x30}
      - {series: 'stalewatch_verdict{namespace="ops", subject="shop", stage="reconciled", verdict="stale"}', values: 1x30}
      - {series: 'stalewatch_verdict{namespace="central", subject="shop", stage="reconciled", verdict="stale"}', values: 1x30}
      - {series: 'stalewatch_staleness_seconds{namespace="ops", subject="shop", stage="reconciled"}', values: 400x30}
      - {series: 'stalewatch_staleness_seconds{namespace="central", subject="shop", stage="reconciled"}', values: 400x30}
      - {series: 'stalewatch_crd_drift_seconds{namespace="ops", subject="shop", resource="widgets"}', values: 60x30}
      - {series: 'stalewatch_crd_drift_seconds{namespace="central", subject="shop", resource="widgets"}', values: 60x30}
      - {series: 'stalewatch_crd_loosened{namespace="ops", subject="shop", resource="widgets"}', values: 1x30}
      - {series: 'stalewatch_crd_loosened{namespace="central", subject="shop", resource="widgets"}', values: 1x30}
      - {series: 'stalewatch_crd_pin_drift{namespace="ops", subject="shop", resource="widgets"}', values: 1x30}
      - {series: 'stalewatch_crd_pin_drift{namespace="central", subject="shop", resource="widgets"}', values: 1x30}
      - {series: 'stalewatch_crd_pin_drift{namespace="central", subject="shop", resource="gadgets"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="StalewatchNoLeader", namespace="ops"}', value: 1}
          - {labels: '{alertname="StalewatchNoLeader", namespace="dev"}', value: 1}
          - {labels: '{alertname="StalewatchReconcileBehind", namespace="ops"}', value: 1}
          - {labels: '{alertname="StalewatchCRDDrift", namespace="ops"}', value: 1}
          - {labels: '{alertname="StalewatchSchemaLoosened", namespace="ops"}', value: 1}
          - {labels: '{alertname="StalewatchCRDPinDrift", namespace="ops"}', value: 1}
          - {labels: '{alertname="StalewatchCRDPinDrift", namespace="central"}', value: 1}
