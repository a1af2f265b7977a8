# The alerts on what stalewatch cannot tell.
rule_files: [../coverage.rules.yaml]
evaluation_interval: 1m
tests:
  - name: an outage blinds two resources of two replicas, and outlasts the alert that it inhibits
    interval: 1m
    input_series:
      - series: stalewatch_shadow_up{cluster="eu", namespace="ops", pod="a", subject="shop", resource="pods"}
        values: 1x4 0x19 1x20
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="pods", stage="cached"}
        values: 0x4 60+60x19 1200x20
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="pods", stage="cached"}
        values: 0x4 1x19 0x20
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="reference_blind", resource="pods", stage="cached"}
        values: _x5 1x19 stale
      - series: stalewatch_shadow_up{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets"}
        values: 1x4 0x19 1x20
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="secrets", stage="cached"}
        values: 0x4 60+60x19 1200x20
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="secrets", stage="cached"}
        values: 0x4 1x19 0x20
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="reference_blind", resource="secrets", stage="cached"}
        values: _x5 1x19 stale
      - series: stalewatch_shadow_up{cluster="eu", namespace="ops", pod="b", subject="shop", resource="pods"}
        values: 1x4 0x19 1x20
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="unknown", resource="pods", stage="cached"}
        values: 0x4 60+60x19 1200x20
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="unknown", resource="pods", stage="cached"}
        values: 0x4 1x19 0x20
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="b", subject="shop", cause="reference_blind", resource="pods", stage="cached"}
        values: _x5 1x19 stale
      - series: stalewatch_shadow_up{cluster="eu", namespace="ops", pod="b", subject="shop", resource="secrets"}
        values: 1x4 0x19 1x20
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="unknown", resource="secrets", stage="cached"}
        values: 0x4 60+60x19 1200x20
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="unknown", resource="secrets", stage="cached"}
        values: 0x4 1x19 0x20
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="b", subject="shop", cause="reference_blind", resource="secrets", stage="cached"}
        values: _x5 1x19 stale
    alert_rule_test:
      - {eval_time: 7m, alertname: StalewatchReferenceBlind, exp_alerts: []}
      - eval_time: 8m
        alertname: StalewatchReferenceBlind
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.2", nist_csf: DE.CM-01}
            exp_annotations:
              summary: stalewatch cannot verify anything against the API server.
              description: "Most likely the API server is down, or out of the pod's reach. Until it is back, stalewatch cannot tell whether shop is fresh. Run: kubectl get --raw '/readyz?verbose'"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchReferenceBlind.md
      - eval_time: 22m
        alertname: StalewatchVerdictUnknown
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's freshness has been unknown for too long.
              description: "stalewatch cannot tell whether shop is fresh. pods: reference_blind. secrets: reference_blind. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchVerdictUnknown.md
      - {eval_time: 27m, alertname: StalewatchVerdictUnknown, exp_alerts: []}
      - eval_time: 34m
        alertname: StalewatchReferenceBlind
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.2", nist_csf: DE.CM-01}
            exp_annotations:
              summary: stalewatch cannot verify anything against the API server.
              description: "Most likely the API server is down, or out of the pod's reach. Until it is back, stalewatch cannot tell whether shop is fresh. Run: kubectl get --raw '/readyz?verbose'"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchReferenceBlind.md
      - {eval_time: 36m, alertname: StalewatchReferenceBlind, exp_alerts: []}

  - name: one replica is cut off, until its series vanish
    interval: 1m
    input_series:
      - series: stalewatch_shadow_up{cluster="eu", namespace="ops", pod="a", subject="shop", resource="pods"}
        values: 0x9 stale
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="reference_blind", resource="pods", stage="cached"}
        values: 1x9 stale
      - series: stalewatch_shadow_up{cluster="eu", namespace="ops", pod="b", subject="shop", resource="pods"}
        values: 1x30
    alert_rule_test:
      - eval_time: 5m
        alertname: StalewatchReferenceBlind
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.2", nist_csf: DE.CM-01}
            exp_annotations:
              summary: stalewatch cannot verify anything against the API server.
              description: "Most likely the API server is down, or out of the pod's reach. Until it is back, stalewatch cannot tell whether shop is fresh. Run: kubectl get --raw '/readyz?verbose'"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchReferenceBlind.md
      - {eval_time: 21m, alertname: StalewatchReferenceBlind, exp_alerts: []}

  - name: one blind resource, a missing right, and a restart of the API server are no outage
    interval: 1m
    input_series:
      - series: stalewatch_shadow_up{cluster="eu", namespace="ops", pod="a", subject="shop", resource="pods"}
        values: 0x20
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="reference_blind", resource="pods", stage="cached"}
        values: 1x20
      - series: stalewatch_shadow_up{cluster="eu", namespace="ops", pod="a", subject="shop", resource="secrets"}
        values: 1x20
      - series: stalewatch_shadow_up{cluster="eu", namespace="ops", pod="a", subject="gate", resource="pods"}
        values: 0x20
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="gate", cause="reference_forbidden", resource="pods", stage="cached"}
        values: 1x20
      - series: stalewatch_shadow_up{cluster="eu", namespace="ops", pod="a", subject="safe", resource="pods"}
        values: 1x4 0 0 1x13
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="safe", cause="reference_blind", resource="pods", stage="cached"}
        values: _x5 1 1 stale
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="StalewatchReferenceBlind", alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: unknown in two replicas, across a counter reset, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="configmaps", stage="cached"}
        values: 0+60x9 60+60x14 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="configmaps", stage="cached"}
        values: 1x24 stale
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="witness_down", resource="configmaps", stage="cached"}
        values: 1x24 stale
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="unknown", resource="configmaps", stage="cached"}
        values: 0+60x9 60+60x14 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="unknown", resource="configmaps", stage="cached"}
        values: 1x24 stale
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="b", subject="shop", cause="witness_down", resource="configmaps", stage="cached"}
        values: 1x24 stale
    alert_rule_test:
      - {eval_time: 10m, alertname: StalewatchVerdictUnknown, exp_alerts: []}
      - eval_time: 18m
        alertname: StalewatchVerdictUnknown
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's freshness has been unknown for too long.
              description: "stalewatch cannot tell whether shop is fresh. configmaps: witness_down. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchVerdictUnknown.md
      - {eval_time: 28m, alertname: StalewatchVerdictUnknown, exp_alerts: []}

  - name: a view that is unknown most of the time, though never at a scrape
    interval: 1m
    input_series:
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="configmaps", stage="cached"}
        values: 0+48x30
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="configmaps", stage="cached"}
        values: 0x30
    alert_rule_test:
      - eval_time: 20m
        alertname: StalewatchVerdictUnknown
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's freshness has been unknown for too long.
              description: "stalewatch cannot tell whether shop is fresh."
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchVerdictUnknown.md

  - name: blips at every scrape, and resources that cannot be judged by nature
    interval: 1m
    input_series:
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="configmaps", stage="cached"}
        values: 0+2x60
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="configmaps", stage="cached"}
        values: 1x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="unconfirmed", resource="configmaps", stage="cached"}
        values: 1x60
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="secrets", stage="none"}
        values: 0+60x60
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="secrets", stage="none"}
        values: 1x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="no_witness", resource="secrets", stage="none"}
        values: 1x60
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", group="batch", resource="jobs", stage="reconciled"}
        values: 0+60x60
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", group="batch", resource="jobs", stage="reconciled"}
        values: 1x60
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="no_observed_generation", group="batch", resource="jobs", stage="reconciled"}
        values: 1x60
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="fresh", group="apps", resource="deployments", stage="reconciled"}
        values: 1x60
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[60m])
        eval_time: 60m
        exp_samples: []

  - name: each kind of gap in two replicas, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="configmaps", stage="none"}
        values: 0+60x34 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="unknown", resource="configmaps", stage="none"}
        values: 1x34 stale
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="a", subject="shop", cause="no_witness", resource="configmaps", stage="none"}
        values: 1x34 stale
      - series: stalewatch_scopes_dropped{cluster="eu", namespace="ops", pod="a", subject="gate"}
        values: 3x34 stale
      - series: stalewatch_crd_up{cluster="eu", namespace="ops", pod="a", subject="safe", group="example.com", resource="widgets"}
        values: 0x34 stale
      - series: stalewatch_verdict_seconds_total{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="unknown", resource="configmaps", stage="none"}
        values: 0+60x34 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="unknown", resource="configmaps", stage="none"}
        values: 1x34 stale
      - series: stalewatch_cause{cluster="eu", namespace="ops", pod="b", subject="shop", cause="no_witness", resource="configmaps", stage="none"}
        values: 1x34 stale
      - series: stalewatch_scopes_dropped{cluster="eu", namespace="ops", pod="b", subject="gate"}
        values: 3x34 stale
      - series: stalewatch_crd_up{cluster="eu", namespace="ops", pod="b", subject="safe", group="example.com", resource="widgets"}
        values: 0x34 stale
    alert_rule_test:
      - {eval_time: 29m, alertname: StalewatchCoverageGap, exp_alerts: []}
      - eval_time: 30m
        alertname: StalewatchCoverageGap
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, gap: nothing_judged, severity: info, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: Part of a controller is not being judged.
              description: "The set-up of stalewatch for shop leaves a gap: nothing_judged."
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCoverageGap.md
          - exp_labels: {cluster: eu, namespace: ops, subject: gate, gap: scopes_dropped, severity: info, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: Part of a controller is not being judged.
              description: "The set-up of stalewatch for gate leaves a gap: scopes_dropped. Run: kubectl -n ops port-forward a 9976, and open http://localhost:9976"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCoverageGap.md
          - exp_labels: {cluster: eu, namespace: ops, subject: safe, gap: definitions_unreadable, severity: info, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: Part of a controller is not being judged.
              description: "The set-up of stalewatch for safe leaves a gap: definitions_unreadable."
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCoverageGap.md
      - {eval_time: 35m, alertname: StalewatchCoverageGap, exp_alerts: []}

  - name: a subject with no resource at all is a gap, and a shard with none is not
    interval: 1m
    input_series:
      - series: stalewatch_witness_up{cluster="eu", namespace="ops", pod="a", subject="shop", witness="status"}
        values: 1x40
      - series: stalewatch_witness_up{cluster="eu", namespace="ops", pod="a", subject="gate", witness="status"}
        values: 1x40
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="gate", verdict="fresh", resource="configmaps", stage="cached"}
        values: 1x40
    alert_rule_test:
      - eval_time: 30m
        alertname: StalewatchCoverageGap
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, gap: nothing_judged, severity: info, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: Part of a controller is not being judged.
              description: "The set-up of stalewatch for shop leaves a gap: nothing_judged."
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCoverageGap.md

  - name: two sidecars cannot be scraped, until their targets vanish
    interval: 1m
    input_series:
      - series: up{cluster="eu", namespace="ops", pod="a", container="stalewatch", job="sidecars", instance="a"}
        values: 0x19 stale
      - series: up{cluster="eu", namespace="ops", pod="b", job="static", instance="b"}
        values: 1x4 0x14 stale
      - series: stalewatch_build_info{cluster="eu", namespace="ops", pod="b", job="static", instance="b"}
        values: 1x4 stale
      - series: up{cluster="eu", namespace="ops", pod="c", job="other", instance="c"}
        values: 0x30
    alert_rule_test:
      - {eval_time: 9m, alertname: StalewatchSidecarDown, exp_alerts: []}
      - eval_time: 15m
        alertname: StalewatchSidecarDown
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, severity: warning, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: Prometheus cannot scrape stalewatch.
              description: "Scrapes fail for 2 of the stalewatch containers in ops, so no alert can fire for what they watch. Run: kubectl -n ops get pods"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchSidecarDown.md
      - {eval_time: 24m, alertname: StalewatchSidecarDown, exp_alerts: []}

  - name: the series of both replicas vanish, and a new pod brings them back
    interval: 1m
    input_series:
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="fresh", resource="configmaps", stage="cached"}
        values: 1x4 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="fresh", resource="configmaps", stage="cached"}
        values: 1x4 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="c", subject="shop", verdict="fresh", resource="configmaps", stage="cached"}
        values: _x30 1x5
    alert_rule_test:
      - {eval_time: 19m, alertname: StalewatchSidecarGone, exp_alerts: []}
      - eval_time: 20m
        alertname: StalewatchSidecarGone
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller that was watched no longer is.
              description: "Nothing reports a verdict on shop any more. Run: kubectl -n ops get pods -L stalewatch.io/inject"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchSidecarGone.md
      - {eval_time: 30m, alertname: StalewatchSidecarGone, exp_alerts: []}

  - name: a pod is replaced after a pause, and a resource goes for good
    interval: 1m
    input_series:
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="fresh", resource="configmaps", stage="cached"}
        values: 1x4 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="a", subject="shop", verdict="fresh", group="example.com", resource="widgets", stage="cached"}
        values: 1x4 stale
      - series: up{cluster="eu", namespace="ops", pod="a", container="stalewatch"}
        values: 1x4 0 0 stale
      - series: stalewatch_verdict{cluster="eu", namespace="ops", pod="b", subject="shop", verdict="fresh", resource="configmaps", stage="cached"}
        values: _x9 1x40
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[45m])
        eval_time: 45m
        exp_samples: []

  - name: two webhook replicas count the same missed pods, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_injection_missed_pods{cluster="eu", namespace="ops", pod="a", workload_namespace="apps"}
        values: _x5 2x14 stale
      - series: stalewatch_injection_missed_pods{cluster="eu", namespace="ops", pod="b", workload_namespace="apps"}
        values: _x5 2x14 stale
    alert_rule_test:
      - {eval_time: 14m, alertname: StalewatchInjectionMissed, exp_alerts: []}
      - eval_time: 15m
        alertname: StalewatchInjectionMissed
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, workload_namespace: apps, severity: warning, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: Pods that asked for the sidecar run without it.
              description: "In apps, 2 of the pods labelled stalewatch.io/inject started with no stalewatch container. Run: kubectl -n apps get pods -l stalewatch.io/inject=true"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchInjectionMissed.md
      - {eval_time: 24m, alertname: StalewatchInjectionMissed, exp_alerts: []}

  - name: one webhook replica cannot scan, then neither can, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_injection_scan_successful{cluster="eu", namespace="ops", pod="a"}
        values: 0x74 stale
      - series: stalewatch_injection_scan_successful{cluster="eu", namespace="ops", pod="b"}
        values: 1x39 0x34 stale
    alert_rule_test:
      - {eval_time: 69m, alertname: StalewatchInjectionScanFailing, exp_alerts: []}
      - eval_time: 70m
        alertname: StalewatchInjectionScanFailing
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, severity: info, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: The webhook cannot look for pods that missed injection.
              description: "No replica of the webhook in ops can list pods, so StalewatchInjectionMissed cannot fire. Run: kubectl -n ops logs -l stalewatch.io/component=injector"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchInjectionScanFailing.md
      - {eval_time: 75m, alertname: StalewatchInjectionScanFailing, exp_alerts: []}

  - name: two replicas drop records after a counter reset, until the series vanish
    interval: 1m
    input_series:
      - series: stalewatch_evidence_dropped_total{cluster="eu", namespace="ops", pod="a"}
        values: 9x19 0x19 4x4 stale
      - series: stalewatch_evidence_dropped_total{cluster="eu", namespace="ops", pod="b"}
        values: 9x19 0x19 4x4 stale
    alert_rule_test:
      - {eval_time: 39m, alertname: StalewatchEvidenceDropped, exp_alerts: []}
      - eval_time: 40m
        alertname: StalewatchEvidenceDropped
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, severity: warning, cis_safeguard: "8.9", nist_csf: DE.CM-09}
            exp_annotations:
              summary: The evidence log has a gap.
              description: "stalewatch in ops dropped about 8 of its evidence records, because they could not be written to standard output in time. Run: kubectl -n ops describe pod a"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchEvidenceDropped.md
      - {eval_time: 71m, alertname: StalewatchEvidenceDropped, exp_alerts: []}

  - name: one of two replicas fails to reload, until its series vanishes
    interval: 1m
    input_series:
      - series: stalewatch_config_last_reload_successful{cluster="eu", namespace="ops", pod="a"}
        values: 1x4 0x14 stale
      - series: stalewatch_config_last_reload_successful{cluster="eu", namespace="ops", pod="b"}
        values: 1x30
    alert_rule_test:
      - {eval_time: 14m, alertname: StalewatchConfigReloadFailed, exp_alerts: []}
      - eval_time: 15m
        alertname: StalewatchConfigReloadFailed
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, severity: warning, cis_safeguard: "4.1", nist_csf: DE.CM-09}
            exp_annotations:
              summary: stalewatch refused its new configuration.
              description: "stalewatch in ops runs on its last good configuration, and will not start again until the file is fixed. Run: kubectl -n ops logs a -c stalewatch --tail=20"
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchConfigReloadFailed.md
      - {eval_time: 24m, alertname: StalewatchConfigReloadFailed, exp_alerts: []}

  - name: every view is fresh, but one subject's tap sees nothing and another gives no sign of life
    interval: 1m
    input_series:
      - series: stalewatch_coverage_gaps{cluster="eu", namespace="ops", subject="shop", cause="witness_down"}
        values: 1x40
      - series: stalewatch_coverage_gaps{cluster="eu", namespace="ops", subject="idle", cause="no_sign_of_life"}
        values: 1x40
    alert_rule_test:
      - {alertname: StalewatchVerdictUnknown, eval_time: 9m}
      - alertname: StalewatchVerdictUnknown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: shop, severity: warning, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: A controller's freshness has been unknown for too long.
              description: "stalewatch cannot tell whether shop is fresh. As a whole: witness_down."
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchVerdictUnknown.md
      - alertname: StalewatchCoverageGap
        eval_time: 31m
        exp_alerts:
          - exp_labels: {cluster: eu, namespace: ops, subject: idle, gap: no_sign_of_life, severity: info, cis_safeguard: "8.2", nist_csf: DE.CM-09}
            exp_annotations:
              summary: Part of a controller is not being judged.
              description: "The set-up of stalewatch for idle leaves a gap: no_sign_of_life."
              runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCoverageGap.md
