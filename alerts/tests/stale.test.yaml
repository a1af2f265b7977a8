# The alerts that page for a stale cache.
rule_files: [../freshness.rules.yaml]
evaluation_interval: 1m
tests:
  - name: a stale Secret pages at once, and once for two replicas and two stages
    interval: 1m
    input_series:
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="secrets", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="event_lost", resource="secrets", stage="cached"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="stale", resource="secrets", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", resource="secrets", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", resource="secrets", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="b", subject="shop", cause="event_lost", resource="secrets", stage="cached"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="secrets", stage="handled"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", stage="handled"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", stage="handled"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="event_lost", resource="secrets", stage="handled"}
        values: _x5 1x9 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: StalewatchIdentityStale, exp_alerts: []}
      - eval_time: 5m
        alertname: StalewatchIdentityStale
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: PR.AA-05, owasp_nhi: "NHI1:2025"}
            exp_annotations:
              summary: A controller holds stale Secrets, ServiceAccounts or RBAC objects.
              description: "shop has been missing a change for 90 s. Likeliest cause for secrets at cached in a: event_lost. For secrets at cached in b: event_lost. For secrets at handled in a: event_lost. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchIdentityStale.md
      - {eval_time: 20m, alertname: StalewatchIdentityStale, exp_alerts: []}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="StalewatchCacheStale", alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: ServiceAccounts and RBAC are identity objects, and a custom kind called secrets is not
    interval: 1m
    input_series:
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="serviceaccounts", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="serviceaccounts", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="serviceaccounts", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="event_lost", resource="serviceaccounts", stage="cached"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="gate", verdict="stale", group="rbac.authorization.k8s.io", resource="rolebindings", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="gate", group="rbac.authorization.k8s.io", resource="rolebindings", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="gate", group="rbac.authorization.k8s.io", resource="rolebindings", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="gate", cause="event_lost", group="rbac.authorization.k8s.io", resource="rolebindings", stage="cached"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="safe", verdict="stale", group="vault.example.com", resource="secrets", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="safe", group="vault.example.com", resource="secrets", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="safe", group="vault.example.com", resource="secrets", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="safe", cause="event_lost", group="vault.example.com", resource="secrets", stage="cached"}
        values: _x5 1x9 stale
    alert_rule_test:
      - eval_time: 7m
        alertname: StalewatchIdentityStale
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: PR.AA-05, owasp_nhi: "NHI1:2025"}
            exp_annotations:
              summary: A controller holds stale Secrets, ServiceAccounts or RBAC objects.
              description: "shop has been missing a change for 210 s. Likeliest cause for serviceaccounts at cached in a: event_lost. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchIdentityStale.md
          - exp_labels: {cluster: eu, namespace: ops, subject: gate, severity: critical, cis_safeguard: "8.11", nist_csf: PR.AA-05, owasp_nhi: "NHI1:2025"}
            exp_annotations:
              summary: A controller holds stale Secrets, ServiceAccounts or RBAC objects.
              description: "gate has been missing a change for 210 s. Likeliest cause for rolebindings at cached in a: event_lost. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchIdentityStale.md
      - eval_time: 7m
        alertname: StalewatchCacheStale
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: safe, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's cache is stale.
              description: "safe has been missing a change for 210 s. Likeliest cause for secrets at cached in a: event_lost. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheStale.md

  - name: one stale replica pages beside a fresh one, against its own limit
    interval: 1m
    input_series:
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 30x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="event_lost", resource="configmaps", stage="cached"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0x35
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", resource="configmaps", stage="cached"}
        values: 0x35
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", resource="configmaps", stage="cached"}
        values: 60x60
    alert_rule_test:
      - {eval_time: 6m, alertname: StalewatchCacheStale, exp_alerts: []}
      - eval_time: 7m
        alertname: StalewatchCacheStale
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's cache is stale.
              description: "shop has been missing a change for 210 s. Likeliest cause for configmaps at cached in a: event_lost. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheStale.md
      - {eval_time: 18m, alertname: StalewatchCacheStale, exp_alerts: []}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname=~"Stalewatch(IdentityStale|ReconcileBehind)", alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: six resources on two shards are one alert, whose description is cut short
    interval: 1m
    input_series:
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="event_lost", resource="configmaps", stage="cached"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="stale", resource="endpoints", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", resource="endpoints", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", resource="endpoints", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="b", subject="shop", cause="event_lost", resource="endpoints", stage="cached"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="namespaces", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="namespaces", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="namespaces", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="event_lost", resource="namespaces", stage="cached"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="stale", resource="nodes", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", resource="nodes", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", resource="nodes", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="b", subject="shop", cause="event_lost", resource="nodes", stage="cached"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="pods", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="pods", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="pods", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="event_lost", resource="pods", stage="cached"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="stale", resource="services", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", resource="services", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", resource="services", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="b", subject="shop", cause="event_lost", resource="services", stage="cached"}
        values: _x5 1x9 stale
    alert_rule_test:
      - eval_time: 7m
        alertname: StalewatchCacheStale
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's cache is stale.
              description: "shop has been missing a change for 210 s. Likeliest cause for configmaps at cached in a: event_lost. For endpoints at cached in b: event_lost. For namespaces at cached in a: event_lost. For nodes at cached in b: event_lost. For pods at cached in a: event_lost. And more. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheStale.md

  - name: the same subject in another cluster or namespace is another alert
    interval: 1m
    input_series:
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="event_lost", resource="configmaps", stage="cached"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="us", namespace="ops", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="us", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="us", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="us", namespace="ops", pod="a", subject="shop", cause="event_lost", resource="configmaps", stage="cached"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="eu", namespace="dev", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="dev", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="dev", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 60x60
      - series: stalewatch_cause{cluster="eu", namespace="dev", pod="a", subject="shop", cause="event_lost", resource="configmaps", stage="cached"}
        values: _x5 1x9 stale
    alert_rule_test:
      - eval_time: 7m
        alertname: StalewatchCacheStale
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's cache is stale.
              description: "shop has been missing a change for 210 s. Likeliest cause for configmaps at cached in a: event_lost. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheStale.md
          - exp_labels: {cluster: us, namespace: ops, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's cache is stale.
              description: "shop has been missing a change for 210 s. Likeliest cause for configmaps at cached in a: event_lost. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheStale.md
          - exp_labels: {cluster: eu, namespace: dev, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's cache is stale.
              description: "shop has been missing a change for 210 s. Likeliest cause for configmaps at cached in a: event_lost. Run: kubectl -n dev port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheStale.md

  - name: a target with no cluster, namespace or pod label
    interval: 1m
    input_series:
      - series: stalewatch_verdict{subject="shop", verdict="stale", resource="configmaps", stage="cached", instance="host:9976"}
        values: 0x4 1x9 0x20
      - series: stalewatch_staleness_seconds{subject="shop", resource="configmaps", stage="cached", instance="host:9976"}
        values: 0x4 90+60x9 0x20
      - series: stalewatch_max_staleness_seconds{subject="shop", resource="configmaps", stage="cached", instance="host:9976"}
        values: 60x60
      - series: stalewatch_cause{subject="shop", cause="event_lost", resource="configmaps", stage="cached", instance="host:9976"}
        values: _x5 1x9 stale
    alert_rule_test:
      - eval_time: 7m
        alertname: StalewatchCacheStale
        exp_alerts:
          - exp_labels: {subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's cache is stale.
              description: "shop has been missing a change for 210 s. Likeliest cause for configmaps at cached in host:9976: event_lost. Run: stalewatch check --url host:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheStale.md

  - name: a failed scrape does not resolve the pages, and a series that vanishes for good does
    interval: 1m
    input_series:
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 1x5 stale 1x3 stale
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 120x5 stale 120x3 stale
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 60x5 stale 60x3 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="secrets", stage="cached"}
        values: 1x5 stale 1x3 stale
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", stage="cached"}
        values: 120x5 stale 120x3 stale
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", stage="cached"}
        values: 60x5 stale 60x3 stale
    alert_rule_test:
      - eval_time: 6m
        alertname: StalewatchCacheStale
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's cache is stale.
              description: "shop was 120 s behind, and stalewatch can no longer tell whether it is. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheStale.md
      - eval_time: 6m
        alertname: StalewatchIdentityStale
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: PR.AA-05, owasp_nhi: "NHI1:2025"}
            exp_annotations:
              summary: A controller holds stale Secrets, ServiceAccounts or RBAC objects.
              description: "shop was 120 s behind, and stalewatch can no longer tell whether it is. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchIdentityStale.md
      - {eval_time: 16m, alertname: StalewatchCacheStale, exp_alerts: []}
      - {eval_time: 16m, alertname: StalewatchIdentityStale, exp_alerts: []}

  - name: a pod that is replaced soon after it turns stale does not page
    interval: 1m
    input_series:
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: 0 1 1 stale
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 0 70 130 stale
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 60x2 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="stale", resource="configmaps", stage="cached"}
        values: _x3 0x10
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", resource="configmaps", stage="cached"}
        values: _x3 0x10
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", resource="configmaps", stage="cached"}
        values: 60x60
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[15m])
        eval_time: 15m
        exp_samples: []
