# The alert on missing rights.
rule_files: [../rights.rules.yaml]
evaluation_interval: 1m
tests:
  - name: a reconcile retries at its longest backoff, until the right is granted
    interval: 1m
    input_series:
      - series: stalewatch_rights_refusals_total{cluster="eu", namespace="ops", pod="a", subject="shop"}
        values: 0x4 1x16 2x16 3x30
      - series: stalewatch_rights{cluster="eu", namespace="ops", pod="a", subject="shop", state="missing", risk="high"}
        values: 0x4 1x39 0x25
      - series: stalewatch_rights{cluster="eu", namespace="ops", pod="a", subject="shop", state="missing", risk="normal"}
        values: 0x70
    alert_rule_test:
      - {eval_time: 29m, alertname: StalewatchRightMissing, exp_alerts: []}
      - eval_time: 40m
        alertname: StalewatchRightMissing
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "6.8", nist_csf: PR.AA-05}
            exp_annotations:
              summary: A controller is refused a right again and again.
              description: "Authorization has kept refusing requests of shop for 25 minutes. Its report names the rights that it lacks. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchRightMissing.md
      - {eval_time: 49m, alertname: StalewatchRightMissing, exp_alerts: []}

  - name: a burst of refusals at the start, and unseen rights, raise nothing
    interval: 1m
    input_series:
      - series: stalewatch_rights_refusals_total{cluster="eu", namespace="ops", pod="a", subject="shop"}
        values: 0 5 9x60
      - series: stalewatch_rights{cluster="eu", namespace="ops", pod="a", subject="shop", state="missing", risk="normal"}
        values: 0 1x61
      - series: stalewatch_rights{cluster="eu", namespace="ops", pod="a", subject="shop", state="unseen", risk="high"}
        values: 40x62
    alert_rule_test:
      - {eval_time: 20m, alertname: StalewatchRightMissing, exp_alerts: []}
      - {eval_time: 27m, alertname: StalewatchRightMissing, exp_alerts: []}
      - {eval_time: 60m, alertname: StalewatchRightMissing, exp_alerts: []}
