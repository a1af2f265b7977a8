# The alerts on what a subject did.
rule_files: [../writes.rules.yaml]
evaluation_interval: 1m
tests:
  - name: one accepted write to a Secret pages for a quarter of an hour, as the critical alert only
    interval: 1m
    input_series:
      - series: stalewatch_stale_writes_total{cluster="eu", namespace="ops", pod="a", instance="[fd00::1]:9976", subject="shop", resource="secrets", kind="revived"}
        values: 0x29 1x40
    alert_rule_test:
      - {eval_time: 29m, alertname: StalewatchIdentityStaleWrite, exp_alerts: []}
      - eval_time: 30m
        alertname: StalewatchIdentityStaleWrite
        exp_alerts:
          - exp_labels: &identity {cluster: eu, namespace: ops, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: PR.AA-05, owasp_nhi: "NHI1:2025"}
            exp_annotations:
              summary: A controller changed Secrets, ServiceAccounts or RBAC objects from a stale view.
              description: "shop may have restored or issued credentials or rights that were revoked or rotated. secrets in a: revived. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchIdentityStaleWrite.md
      - {eval_time: 30m, alertname: StalewatchStaleWrite, exp_alerts: []}
      - {eval_time: 46m, alertname: StalewatchIdentityStaleWrite, exp_alerts: []}

  - name: the first request for a resource is a stale write, and the text leads to its pod and port, not to earlier writes
    interval: 1m
    input_series:
      - series: stalewatch_stale_writes_total{cluster="eu", namespace="ops", pod="a", instance="10.0.0.1:9976", subject="shop", resource="secrets", kind="revived"}
        values: 1x70
      - series: stalewatch_stale_writes_total{cluster="eu", namespace="ops", pod="b", instance="10.0.0.2:10123", subject="shop", group="rbac.authorization.k8s.io", resource="roles", kind="while_stale"}
        values: _x30 1x40
      - series: stalewatch_subject_local{cluster="eu", namespace="ops", pod="b", instance="10.0.0.2:10123", subject="shop"}
        values: 1x70
    alert_rule_test:
      - eval_time: 30m
        alertname: StalewatchIdentityStaleWrite
        exp_alerts:
          - exp_labels: *identity
            exp_annotations:
              summary: A controller changed Secrets, ServiceAccounts or RBAC objects from a stale view.
              description: "shop may have restored or issued credentials or rights that were revoked or rotated. roles in b: while_stale. Run: kubectl -n ops port-forward b 9976:10123, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchIdentityStaleWrite.md
      - {eval_time: 46m, alertname: StalewatchIdentityStaleWrite, exp_alerts: []}

  - name: a new Prometheus finds old counts in a day-old sidecar, and only their rise fires
    interval: 1m
    input_series:
      - series: stalewatch_stale_writes_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", kind="revived"}
        values: 3x19 4x20
      - series: stalewatch_stale_writes_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="pods", kind="revived"}
        values: 3x40
      - series: stalewatch_subject_local{cluster="eu", namespace="ops", pod="a", subject="shop"}
        values: 1x40
      - series: process_start_time_seconds{cluster="eu", namespace="ops", pod="a"}
        values: -86400x40
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[1h])', eval_time: 19m, exp_samples: []}
      - {expr: 'count by (alertname) (ALERTS)', eval_time: 20m, exp_samples: [{labels: '{alertname="StalewatchIdentityStaleWrite"}', value: 1}]}

  - name: a write before the first scrape of a new sidecar fires, and so does one that a restart hides behind the same count
    interval: 1m
    input_series:
      - series: stalewatch_stale_writes_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", kind="revived"}
        values: _x30 1x60
      - series: stalewatch_subject_local{cluster="eu", namespace="ops", pod="a", subject="shop"}
        values: _x30 1x60
      - series: process_start_time_seconds{cluster="eu", namespace="ops", pod="a"}
        values: _x30 1770x29 3570x30
    promql_expr_test:
      - {expr: 'count(ALERTS)', eval_time: 30m, exp_samples: [{labels: '{}', value: 1}]}
      - {expr: 'count(ALERTS)', eval_time: 50m, exp_samples: []}
      - {expr: 'count(ALERTS)', eval_time: 60m, exp_samples: [{labels: '{}', value: 1}]}

  - name: a first request that is a stale write fires under a Prometheus that is five minutes old
    interval: 1m
    input_series:
      - series: stalewatch_stale_writes_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", kind="while_stale"}
        values: _x5 1x20
      - series: stalewatch_subject_local{cluster="eu", namespace="ops", pod="a", subject="shop"}
        values: 1x25
      - series: process_start_time_seconds{cluster="eu", namespace="ops", pod="a"}
        values: -86400x25
    promql_expr_test:
      - {expr: 'count(ALERTS)', eval_time: 5m, exp_samples: [{labels: '{}', value: 1}]}
      - {expr: 'count(ALERTS)', eval_time: 22m, exp_samples: []}

  - name: scrapes resume after two hours, with the count as it was
    interval: 1m
    input_series:
      - series: stalewatch_stale_writes_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", kind="revived"}
        values: 3x10 stale _x120 3x20
      - series: stalewatch_subject_local{cluster="eu", namespace="ops", pod="a", subject="shop"}
        values: 1x10 stale _x120 1x20
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[3h])', eval_time: 150m, exp_samples: []}

  - name: another group's secrets only warn, and a gap in the scrapes does not repeat the warning
    interval: 1m
    input_series:
      - series: stalewatch_stale_writes_total{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="secrets", kind="overwrote"}
        values: 0x9 3x20 _x25 3x20
    alert_rule_test:
      - eval_time: 10m
        alertname: StalewatchStaleWrite
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller changed objects from a stale view.
              description: "The API server accepted writes that shop made while it lacked a change. secrets in a: overwrote. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchStaleWrite.md
      - {eval_time: 10m, alertname: StalewatchIdentityStaleWrite, exp_alerts: []}
      - {eval_time: 58m, alertname: StalewatchStaleWrite, exp_alerts: []}

  - name: refused and racing writes never fire
    interval: 1m
    input_series:
      - series: stalewatch_stale_writes_total{subject="shop", resource="secrets", kind="refused"}
        values: 0+50x20
      - series: stalewatch_stale_writes_total{subject="shop", resource="pods", kind="refused"}
        values: 0+50x20
      - series: stalewatch_racing_writes_total{subject="shop", resource="secrets", kind="overwrote"}
        values: 0+50x20
    alert_rule_test:
      - {eval_time: 10m, alertname: StalewatchIdentityStaleWrite, exp_alerts: []}
      - {eval_time: 10m, alertname: StalewatchStaleWrite, exp_alerts: []}

  - name: a loop that pauses, and is found again a window later, stays one alert
    interval: 1m
    input_series:
      - series: stalewatch_looping_objects{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 2x4 0x4 2x4 0x20
    alert_rule_test:
      - {eval_time: 4m, alertname: StalewatchWriteLoop, exp_alerts: []}
      - eval_time: 5m
        alertname: StalewatchWriteLoop
        exp_alerts: &loop
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, group: example.com, resource: widgets, severity: warning, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller keeps writing the same objects.
              description: "shop is in a loop on 2 of its widgets.example.com: each change prompts the next, or each fails from the same outdated version. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchWriteLoop.md
      - {eval_time: 14m, alertname: StalewatchWriteLoop, exp_alerts: *loop}
      - {eval_time: 27m, alertname: StalewatchWriteLoop, exp_alerts: []}
