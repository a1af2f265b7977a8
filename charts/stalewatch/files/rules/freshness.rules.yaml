# A subject provably lacks a change, or is failing in a way that leads there.
#
# Each alert is aggregated to (cluster, namespace, subject), so replicas, shards, stages and
# resources make one alert, and its description lists the first few of them. The exporter compares
# staleness with the limit and confirms the difference, so the rules hold no staleness threshold.
groups:
  - name: stalewatch-freshness
    rules:
      - alert: StalewatchIdentityStale
        expr: |
          max by (cluster, namespace, subject) (
            stalewatch_staleness_seconds / stalewatch_max_staleness_seconds
            and ignoring (verdict) (
              stalewatch_verdict{verdict="stale", stage!="reconciled", group="", resource=~"secrets|serviceaccounts"} == 1
              or
              stalewatch_verdict{verdict="stale", stage!="reconciled", group="rbac.authorization.k8s.io"} == 1
            )
          )
        # Bridges a failed scrape, and outlasts StalewatchCacheStale, which it inhibits.
        keep_firing_for: 4m
        labels:
          severity: critical
          cis_safeguard: "8.11"
          nist_csf: PR.AA-05
          owasp_nhi: "NHI1:2025"
        annotations:
          summary: A controller holds stale Secrets, ServiceAccounts or RBAC objects.
          description: >-
            {{ $labels.subject }} may still act on credentials or rights that were revoked or rotated.
            Its oldest missed change is {{ $value | printf "%.1f" }} times as old as its limit allows.
            {{- range $i, $v := printf "stalewatch_cause{cluster=%q, namespace=%q, subject=%q, stage!='reconciled', group=~'|rbac.authorization.k8s.io', resource=~'secrets|serviceaccounts|(cluster)?role(binding)?s'} and ignoring (cause, verdict) stalewatch_verdict{verdict='stale'} == 1" $labels.cluster $labels.namespace $labels.subject | query | sortByLabel "pod" | sortByLabel "stage" | sortByLabel "resource" }}
            {{- if lt $i 5 }} {{ $v.Labels.resource }} at {{ $v.Labels.stage }} in {{ or $v.Labels.pod $v.Labels.instance }}: {{ $v.Labels.cause }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchIdentityStale.md

      - alert: StalewatchCacheStale
        expr: |
          max by (cluster, namespace, subject) (
            stalewatch_staleness_seconds{stage!="reconciled", group!="rbac.authorization.k8s.io"} / stalewatch_max_staleness_seconds
            and ignoring (verdict) (
              stalewatch_verdict{verdict="stale"} == 1
              unless
              stalewatch_verdict{group="", resource=~"secrets|serviceaccounts"}
            )
          )
        for: 2m
        keep_firing_for: 2m
        labels:
          severity: critical
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller's cache is stale.
          description: >-
            {{ $labels.subject }} acts on state that the cluster no longer has.
            Its oldest missed change is {{ $value | printf "%.1f" }} times as old as its limit allows.
            {{- range $i, $v := printf "stalewatch_cause{cluster=%q, namespace=%q, subject=%q, stage!='reconciled'} and ignoring (cause, verdict) stalewatch_verdict{verdict='stale'} == 1" $labels.cluster $labels.namespace $labels.subject | query | sortByLabel "pod" | sortByLabel "stage" | sortByLabel "resource" }}
            {{- if lt $i 5 }} {{ $v.Labels.resource }} at {{ $v.Labels.stage }} in {{ or $v.Labels.pod $v.Labels.instance }}: {{ $v.Labels.cause }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheStale.md

      - alert: StalewatchCacheDivergent
        expr: |
          max by (cluster, namespace, subject) (
            sum without (reason) (stalewatch_divergent_objects{stage!="reconciled"})
          ) > 0
        for: 10m
        keep_firing_for: 1m
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller's cache keeps differing from the cluster.
          description: >-
            {{ $labels.subject }} has had objects out of date for longer than the grace period at every
            check. Its worst cache now has {{ $value }} of them.
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheDivergent.md

      - alert: StalewatchReconcileBehind
        expr: |
          max by (cluster, namespace, subject) (
            stalewatch_staleness_seconds{stage="reconciled"} / stalewatch_max_staleness_seconds
            and ignoring (verdict) stalewatch_verdict{verdict="stale"} == 1
          )
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: Changes are not being reconciled.
          description: >-
            A change that {{ $labels.subject }} should reconcile has waited {{ $value | printf "%.1f" }} times as long as its limit allows.
            {{- range $i, $v := printf "group by (resource, cause) (stalewatch_cause{cluster=%q, namespace=%q, subject=%q, stage='reconciled'} and ignoring (cause, verdict) stalewatch_verdict{verdict='stale'} == 1)" $labels.cluster $labels.namespace $labels.subject | query | sortByLabel "cause" | sortByLabel "resource" }}
            {{- if lt $i 5 }} {{ $v.Labels.resource }}: {{ $v.Labels.cause }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchReconcileBehind.md

      - alert: StalewatchNoLeader
        expr: max by (cluster, namespace, subject) (stalewatch_leader_live) == 0
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: critical
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller has no live leader.
          description: No replica of {{ $labels.subject }} holds and renews its Lease, so nothing is reconciled.
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchNoLeader.md

      - alert: StalewatchWatchErrorLoop
        # 410 Gone ("expired") is routine. client-go backs off to about one try a minute, so a loop
        # shows at least four errors in the window.
        expr: |
          max by (cluster, namespace, subject) (
            sum without (reason) (increase(stalewatch_watch_errors_total{reason!="expired"}[5m]))
          ) >= 3
        for: 15m
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-01
        annotations:
          summary: A controller's lists or watches keep failing.
          description: >-
            The API server keeps refusing or dropping requests of {{ $labels.subject }}.
            {{- range $i, $v := printf "group by (resource, reason) (increase(stalewatch_watch_errors_total{cluster=%q, namespace=%q, subject=%q, reason!='expired'}[5m]) > 0)" $labels.cluster $labels.namespace $labels.subject | query | sortByLabel "reason" | sortByLabel "resource" }}
            {{- if lt $i 5 }} {{ $v.Labels.resource }}: {{ $v.Labels.reason }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchWatchErrorLoop.md

      - alert: StalewatchRepeatedEpisodes
        # The maximum, since one fault shows at every stage and often in every replica. increase()
        # extrapolates, hence 2.5 for "three or more".
        expr: |
          max by (cluster, namespace, subject) (
            increase(stalewatch_episodes_total{stage!="reconciled"}[1h]) > 2.5
            or
            increase(stalewatch_heals_total[1h]) > 2.5
          )
        for: 5m
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller's cache keeps going stale.
          description: >-
            One cache of {{ $labels.subject }} turned stale, or was forced to relist,
            {{ $value | printf "%.0f" }} times in the last hour.
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchRepeatedEpisodes.md

      - alert: StalewatchVersionRegression
        expr: max by (cluster, namespace, subject) (increase(stalewatch_version_regressions_total[30m])) > 0
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller's view of the cluster moved backwards.
          description: >-
            {{ $labels.subject }} was given an older state than one that it had already seen, and may have
            acted on objects that are gone.
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchVersionRegression.md
