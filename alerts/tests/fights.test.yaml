rule_files: [../fights.rules.yaml]
evaluation_interval: 1m
tests:
  - name: a fight that two replicas see, until it ends
    interval: 1m
    input_series:
      - series: stalewatch_contested_objects{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 2x14 0x10
      - series: stalewatch_contested_objects{cluster="eu", namespace="ops", pod="b", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 2x14 0x10
    alert_rule_test:
      - {eval_time: 14m, alertname: StalewatchFight, exp_alerts: []}
      - eval_time: 15m
        alertname: StalewatchFight
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, group: example.com, resource: widgets, severity: warning, cis_safeguard: "4.1", nist_csf: DE.CM-09}
            exp_annotations:
              summary: Two writers keep undoing each other's changes.
              description: "Writers are fighting over 2 of the widgets.example.com that shop watches. Its report names the objects, the fields and the managers. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchFight.md
      - {eval_time: 25m, alertname: StalewatchFight, exp_alerts: []}

  - name: controllers that cooperate pass a field around in one burst
    interval: 1m
    input_series:
      - series: stalewatch_contested_objects{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 1x5 0x10
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: they do so in one object after another
    interval: 1m
    input_series:
      - series: stalewatch_contested_objects{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 1x4 2x4 1x10
      - series: stalewatch_contested_burst_objects{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 1x4 2x4 1x10
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []
