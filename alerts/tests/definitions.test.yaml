# The alerts on custom resource definitions.
rule_files: [../definitions.rules.yaml]
evaluation_interval: 1m
tests:
  - name: drift in two replicas lasts until both are replaced
    interval: 1m
    input_series:
      - series: stalewatch_crd_drift_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 60+60x16 stale
      - series: stalewatch_crd_drift_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 60+60x24 stale
    alert_rule_test:
      - {eval_time: 19m, alertname: StalewatchCRDDrift, exp_alerts: []}
      - eval_time: 20m
        alertname: StalewatchCRDDrift
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, group: example.com, resource: widgets, severity: warning, cis_safeguard: "4.1", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A definition changed under a running controller.
              description: "The definition of widgets.example.com changed 16m 0s ago, and shop has neither restarted nor received the change. Run: kubectl get crd widgets.example.com -o yaml --show-managed-fields"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCRDDrift.md
      - eval_time: 28m
        alertname: StalewatchCRDDrift
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, group: example.com, resource: widgets, severity: warning, cis_safeguard: "4.1", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A definition changed under a running controller.
              description: "The definition of widgets.example.com changed 24m 0s ago, and shop has neither restarted nor received the change. Run: kubectl get crd widgets.example.com -o yaml --show-managed-fields"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCRDDrift.md
      - {eval_time: 34m, alertname: StalewatchCRDDrift, exp_alerts: []}

  - name: a dropped field is drift, also if it came before the first scrape, and other warnings are not
    interval: 1m
    input_series:
      - series: process_start_time_seconds{cluster="eu", namespace="ops", pod="a"}
        values: -30x120
      - series: stalewatch_api_warnings_total{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets", kind="unknown_field"}
        values: 1x59 2x60
      - series: stalewatch_api_warnings_total{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="gadgets", kind="deprecated"}
        values: 0+1x120
      - series: stalewatch_api_warnings_total{cluster="eu", namespace="ops", pod="a", subject="shop", group="apps", resource="deployments", kind="unknown_field"}
        values: 0+1x120
    alert_rule_test:
      - {eval_time: 14m, alertname: StalewatchCRDDrift, exp_alerts: []}
      - eval_time: 16m
        alertname: StalewatchCRDDrift
        exp_alerts: &dropped
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, group: example.com, resource: widgets, severity: warning, cis_safeguard: "4.1", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A definition drops fields that its controller writes.
              description: "The definition of widgets.example.com lacks fields that shop writes, so their data is lost. Its status page names them. Run: kubectl get crd widgets.example.com -o yaml --show-managed-fields"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCRDDrift.md
      - {eval_time: 50m, alertname: StalewatchCRDDrift, exp_alerts: []}
      - {eval_time: 76m, alertname: StalewatchCRDDrift, exp_alerts: *dropped}
      - {eval_time: 100m, alertname: StalewatchCRDDrift, exp_alerts: []}

  - name: a definition differs from its pin in two replicas, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_crd_pin_drift{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 1x19 stale
      - series: stalewatch_crd_pin_drift{cluster="eu", namespace="ops", pod="b", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 1x19 stale
    alert_rule_test:
      - {eval_time: 19m, alertname: StalewatchCRDPinDrift, exp_alerts: []}
      - eval_time: 20m
        alertname: StalewatchCRDPinDrift
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, group: example.com, resource: widgets, severity: warning, cis_safeguard: "4.1", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A definition differs from the one that its controller shipped with.
              description: "The installed definition of widgets.example.com differs from the manifest pinned for shop. Differences: 1. Run: kubectl get crd widgets.example.com -o yaml --show-managed-fields"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCRDPinDrift.md
      - {eval_time: 29m, alertname: StalewatchCRDPinDrift, exp_alerts: []}

  - name: a schema stays loosened in two replicas, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_crd_loosened{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 1x14 stale
      - series: stalewatch_crd_loosened{cluster="eu", namespace="ops", pod="b", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 1x14 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: StalewatchSchemaLoosened, exp_alerts: []}
      - eval_time: 15m
        alertname: StalewatchSchemaLoosened
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, group: example.com, resource: widgets, severity: warning, cis_safeguard: "4.1", nist_csf: DE.CM-03}
            exp_annotations:
              summary: A schema was loosened behind its controller's back.
              description: "The schema of widgets.example.com admits, or for a while admitted, values that shop expects the API server to refuse. Run: kubectl get crd widgets.example.com -o yaml --show-managed-fields"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchSchemaLoosened.md
      - {eval_time: 25m, alertname: StalewatchSchemaLoosened, exp_alerts: []}

  - name: a schema is loosened and restored between two scrapes, after a counter reset
    interval: 1m
    input_series:
      - series: stalewatch_crd_loosened{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x70
      - series: stalewatch_crd_loosenings_total{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 3x4 0x14 1x50
      - series: stalewatch_crd_changes_total{cluster="eu", namespace="ops", pod="a", subject="shop", change="schema", group="example.com", resource="widgets"}
        values: 7x4 0x14 2x50
    alert_rule_test:
      - {eval_time: 29m, alertname: StalewatchSchemaLoosened, exp_alerts: []}
      - eval_time: 30m
        alertname: StalewatchSchemaLoosened
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, group: example.com, resource: widgets, severity: warning, cis_safeguard: "4.1", nist_csf: DE.CM-03}
            exp_annotations:
              summary: A schema was loosened behind its controller's back.
              description: "The schema of widgets.example.com admits, or for a while admitted, values that shop expects the API server to refuse. Run: kubectl get crd widgets.example.com -o yaml --show-managed-fields"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchSchemaLoosened.md
      - {eval_time: 55m, alertname: StalewatchSchemaLoosened, exp_alerts: []}

  - name: an upgrade loosens a schema, and the pods are replaced within five minutes
    interval: 1m
    input_series:
      - series: stalewatch_crd_drift_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 60+60x4 0x40
      - series: stalewatch_crd_pin_drift{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 1x4 0x40
      - series: stalewatch_crd_loosened{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 1x4 0x40
      - series: stalewatch_crd_loosenings_total{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 1x45
      - series: stalewatch_crd_changes_total{cluster="eu", namespace="ops", pod="a", subject="shop", change="schema", group="example.com", resource="widgets"}
        values: 0x4 1x45
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[50m])
        eval_time: 50m
        exp_samples: []

  - name: two changes that loosen nothing
    interval: 1m
    input_series:
      - series: stalewatch_crd_loosenings_total{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 1x50
      - series: stalewatch_crd_changes_total{cluster="eu", namespace="ops", pod="a", subject="shop", change="schema", group="example.com", resource="widgets"}
        values: 1x4 2 3x44
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[50m])
        eval_time: 50m
        exp_samples: []

  - name: a dangling informer in two replicas, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_dangling_informers{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 1x14 stale
      - series: stalewatch_dangling_informers{cluster="eu", namespace="ops", pod="b", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 1x14 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: StalewatchDanglingInformer, exp_alerts: []}
      - eval_time: 15m
        alertname: StalewatchDanglingInformer
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, group: example.com, resource: widgets, severity: warning, cis_safeguard: "4.1", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller still watches something that is no longer served.
              description: "shop has an informer for widgets.example.com, whose definition or version is gone. What it holds will never be updated. Run: kubectl api-resources --api-group=example.com"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchDanglingInformer.md
      - {eval_time: 25m, alertname: StalewatchDanglingInformer, exp_alerts: []}

  - name: a controller stops its informer soon after the definition goes
    interval: 1m
    input_series:
      - series: stalewatch_dangling_informers{cluster="eu", namespace="ops", pod="a", subject="shop", group="example.com", resource="widgets"}
        values: 0x4 1 1 stale
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []
