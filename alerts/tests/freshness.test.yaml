# The warnings that lead up to a stale cache, or follow from one.
rule_files: [../freshness.rules.yaml]
evaluation_interval: 1m
tests:
  - name: lasting divergence in two replicas, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_divergent_objects{cluster="eu", namespace="ops", pod="a", subject="shop", reason="ghost", resource="configmaps", stage="cached"}
        values: 0x4 2x14 stale
      - series: stalewatch_divergent_objects{cluster="eu", namespace="ops", pod="a", subject="shop", reason="missing", resource="configmaps", stage="cached"}
        values: 0x4 1x14 stale
      - series: stalewatch_divergent_objects{cluster="eu", namespace="ops", pod="b", subject="shop", reason="ghost", resource="configmaps", stage="cached"}
        values: 0x4 2x14 stale
      - series: stalewatch_divergent_objects{cluster="eu", namespace="ops", pod="b", subject="shop", reason="missing", resource="configmaps", stage="cached"}
        values: 0x4 1x14 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: StalewatchCacheDivergent, exp_alerts: []}
      - eval_time: 15m
        alertname: StalewatchCacheDivergent
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's cache keeps differing from the cluster.
              description: "shop has had objects out of date for longer than the grace period at every check. Its worst cache now has 3 of them. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheDivergent.md
      - {eval_time: 23m, alertname: StalewatchCacheDivergent, exp_alerts: []}

  - name: divergence that comes and goes, and objects that wait to be reconciled
    interval: 1m
    input_series:
      - series: stalewatch_divergent_objects{cluster="eu", namespace="ops", pod="a", subject="shop", reason="outdated", resource="configmaps", stage="cached"}
        values: 3x7 0 3x7 0 3x7 0
      - series: stalewatch_divergent_objects{cluster="eu", namespace="ops", pod="a", subject="shop", reason="outdated", group="apps", resource="deployments", stage="reconciled"}
        values: 9x30
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: reconciliation behind, as two replicas see it, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="stale", group="apps", resource="deployments", stage="reconciled"}
        values: 0x4 1x9 stale
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", group="apps", resource="deployments", stage="reconciled"}
        values: 0x4 600x9 stale
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="a", subject="shop", group="apps", resource="deployments", stage="reconciled"}
        values: 300x14 stale
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="reconciler_behind", group="apps", resource="deployments", stage="reconciled"}
        values: _x5 1x9 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="stale", group="apps", resource="deployments", stage="reconciled"}
        values: 0x4 1x9 stale
      - series: stalewatch_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", group="apps", resource="deployments", stage="reconciled"}
        values: 0x4 600x9 stale
      - series: stalewatch_max_staleness_seconds{cluster="eu", namespace="ops", pod="b", subject="shop", group="apps", resource="deployments", stage="reconciled"}
        values: 300x14 stale
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="b", subject="shop", cause="reconciler_behind", group="apps", resource="deployments", stage="reconciled"}
        values: _x5 1x9 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: StalewatchReconcileBehind, exp_alerts: []}
      - eval_time: 10m
        alertname: StalewatchReconcileBehind
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: Changes are not being reconciled.
              description: "A change that shop should reconcile has waited 600 s. Likeliest cause for deployments: reconciler_behind. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchReconcileBehind.md
      - {eval_time: 18m, alertname: StalewatchReconcileBehind, exp_alerts: []}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="StalewatchCacheStale", alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: neither replica sees a leader, and then neither can tell
    interval: 1m
    input_series:
      - series: stalewatch_leader_live{cluster="eu", namespace="ops", pod="a", subject="shop"}
        values: 1x4 0x9 stale
      - series: stalewatch_leader_live{cluster="eu", namespace="ops", pod="b", subject="shop"}
        values: 1x4 0x9 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: StalewatchNoLeader, exp_alerts: []}
      - eval_time: 10m
        alertname: StalewatchNoLeader
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: critical, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller has no live leader, or no ready pod.
              description: "No replica of shop holds and renews its Lease, so nothing is reconciled. Run: kubectl get leases --all-namespaces"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchNoLeader.md
      - {eval_time: 19m, alertname: StalewatchNoLeader, exp_alerts: []}

  - name: a failover, and one replica that alone sees no leader
    interval: 1m
    input_series:
      - series: stalewatch_leader_live{cluster="eu", namespace="ops", pod="a", subject="shop"}
        values: 1x4 0 0 1x20
      - series: stalewatch_leader_live{cluster="eu", namespace="ops", pod="b", subject="shop"}
        values: 0x26
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[25m])
        eval_time: 25m
        exp_samples: []

  - name: watch errors in two replicas, across a counter reset, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_watch_errors_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", reason="forbidden"}
        values: 0+2x9 0+2x15 stale
      - series: stalewatch_watch_errors_total{cluster="eu", namespace="ops", pod="b", subject="shop", resource="secrets", reason="forbidden"}
        values: 0+2x9 0+2x15 stale
    alert_rule_test:
      - {eval_time: 15m, alertname: StalewatchWatchErrorLoop, exp_alerts: []}
      - eval_time: 20m
        alertname: StalewatchWatchErrorLoop
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.11", nist_csf: DE.CM-01}
            exp_annotations:
              summary: A controller's lists or watches keep failing.
              description: "The API server refused or dropped about 10 lists or watches of shop in five minutes. secrets: forbidden. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchWatchErrorLoop.md
      - {eval_time: 31m, alertname: StalewatchWatchErrorLoop, exp_alerts: []}

  - name: routine expiry, one burst of errors, and a counter reset
    interval: 1m
    input_series:
      - series: stalewatch_watch_errors_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", reason="expired"}
        values: 0+5x40
      - series: stalewatch_watch_errors_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets", reason="network"}
        values: 0x4 10+10x3 40x10 0x20
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[40m])
        eval_time: 40m
        exp_samples: []

  - name: three episodes in two replicas, across a counter reset, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_episodes_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 0x29 1x9 2x4 0x9 1x19 stale
      - series: stalewatch_episodes_total{cluster="eu", namespace="ops", pod="b", subject="shop", resource="configmaps", stage="cached"}
        values: 0x29 1x9 2x4 0x9 1x19 stale
    alert_rule_test:
      - {eval_time: 54m, alertname: StalewatchRepeatedEpisodes, exp_alerts: []}
      - eval_time: 60m
        alertname: StalewatchRepeatedEpisodes
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's cache keeps going stale.
              description: "One cache of shop turned stale, or was forced to relist, about 3 times in the last hour. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchRepeatedEpisodes.md
      - {eval_time: 95m, alertname: StalewatchRepeatedEpisodes, exp_alerts: []}

  - name: three heals
    interval: 1m
    input_series:
      - series: stalewatch_heals_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets"}
        values: 0x29 1x9 2x14 3x19
    alert_rule_test:
      - eval_time: 60m
        alertname: StalewatchRepeatedEpisodes
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's cache keeps going stale.
              description: "One cache of shop turned stale, or was forced to relist, about 3 times in the last hour. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchRepeatedEpisodes.md

  - name: two episodes that show in every replica and stage, their heals, and a reset
    interval: 1m
    input_series:
      - series: stalewatch_episodes_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="cached"}
        values: 0x9 1x9 2x9 0x30
      - series: stalewatch_episodes_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps", stage="handled"}
        values: 0x9 1x9 2x9 0x30
      - series: stalewatch_heals_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="configmaps"}
        values: 0x9 1x9 2x9 0x30
      - series: stalewatch_episodes_total{cluster="eu", namespace="ops", pod="b", subject="shop", resource="configmaps", stage="cached"}
        values: 0x9 1x9 2x9 0x30
      - series: stalewatch_episodes_total{cluster="eu", namespace="ops", pod="b", subject="shop", resource="configmaps", stage="handled"}
        values: 0x9 1x9 2x9 0x30
      - series: stalewatch_heals_total{cluster="eu", namespace="ops", pod="b", subject="shop", resource="configmaps"}
        values: 0x9 1x9 2x9 0x30
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[60m])
        eval_time: 60m
        exp_samples: []

  - name: a version regression in two replicas, just after a counter reset, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_version_regressions_total{cluster="eu", namespace="ops", pod="a", subject="shop", resource="pods"}
        values: 4x9 0x4 1x4 stale
      - series: stalewatch_version_regressions_total{cluster="eu", namespace="ops", pod="b", subject="shop", resource="pods"}
        values: 4x9 0x4 1x4 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: StalewatchVersionRegression, exp_alerts: []}
      - eval_time: 15m
        alertname: StalewatchVersionRegression
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.11", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's view of the cluster moved backwards.
              description: "shop was given an older state than one that it had already seen, and may have acted on objects that are gone. Most likely an API server lags behind its peers, or etcd was restored. Run: kubectl get --raw '/readyz?verbose'"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchVersionRegression.md
      - {eval_time: 46m, alertname: StalewatchVersionRegression, exp_alerts: []}
