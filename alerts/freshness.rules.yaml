# A subject provably lacks a change, or is failing in a way that leads there.
#
# Each alert is aggregated to (cluster, namespace, subject), so replicas, shards, stages and
# resources make one alert, and its description lists the first few of them. The exporter compares
# staleness with the limit and confirms the difference, so the rules hold no staleness threshold.
#
# A standalone instance has a namespace of its own. Where a sidecar finds the same fault in the same
# subject, `and ... stalewatch_subject_local ... or on (cluster, subject)` keeps only the sidecar's alert.
groups:
  - name: stalewatch-freshness
    rules:
      - record: subject:stalewatch_identity_staleness_seconds:max
        expr: |
          max by (cluster, namespace, subject) (
            stalewatch_staleness_seconds
            and ignoring (verdict) (
              stalewatch_verdict{verdict="stale", stage!="reconciled", group="", resource=~"secrets|serviceaccounts"} == 1
              or
              stalewatch_verdict{verdict="stale", stage!="reconciled", group="rbac.authorization.k8s.io"} == 1
            )
          )

      - record: alert:stalewatch_identity_stale:condition
        # It goes on firing for a while with the value 0. That bridges a failed scrape and outlasts
        # StalewatchCacheStale, which it inhibits. Unlike keep_firing_for, it lets the text say that it is over.
        expr: |
          subject:stalewatch_identity_staleness_seconds:max and on (cluster, namespace, subject) stalewatch_subject_local == 1
          or on (cluster, subject) subject:stalewatch_identity_staleness_seconds:max
          or on (cluster, namespace, subject) (
            0 * max_over_time(subject:stalewatch_identity_staleness_seconds:max[4m])
            and on (cluster, namespace, subject) ALERTS{alertname="StalewatchIdentityStale", alertstate="firing"}
          )

      - alert: StalewatchIdentityStale
        expr: |
          alert:stalewatch_identity_stale:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_identity_stale:condition
        labels:
          severity: critical
          cis_safeguard: "8.11"
          nist_csf: PR.AA-05
          owasp_nhi: "NHI1:2025"
        annotations:
          summary: A controller holds stale Secrets, ServiceAccounts or RBAC objects.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            {{ $labels.subject }}
            {{- if gt $value 0.0 }} has been missing a change for {{ printf "%.0f" $value }} s.
            {{- else }} was {{ with printf "max_over_time(subject:stalewatch_identity_staleness_seconds:max{%s}[10m])" $of | query }}{{ first . | value | printf "%.0f" }} s {{ end }}behind,
            {{- if printf "stalewatch_verdict{%s, stage=~'delivered|cached|handled', verdict='unknown'} == 1 or absent(stalewatch_verdict{%s})" $of $of | query }} and stalewatch can no longer tell whether it is.
            {{- else }} and has caught up.{{ end }}{{ end }}
            {{- range $i, $v := printf "stalewatch_cause{%s, stage!='reconciled', group=~'|rbac.authorization.k8s.io', resource=~'secrets|serviceaccounts|(cluster)?role(binding)?s'} and ignoring (cause, verdict) stalewatch_verdict{verdict='stale'} == 1" $of | query | sortByLabel "pod" | sortByLabel "stage" | sortByLabel "resource" }}
            {{- if lt $i 5 }} {{ if eq $i 0 }}Likeliest cause for{{ else }}For{{ end }} {{ $v.Labels.resource }} at {{ $v.Labels.stage }} in {{ or $v.Labels.pod $v.Labels.instance }}: {{ $v.Labels.cause }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
            {{- $reasons := printf "max by (reason) (stalewatch_divergent_objects{%s, stage!='reconciled', group=~'|rbac.authorization.k8s.io', resource=~'secrets|serviceaccounts|(cluster)?role(binding)?s'} > 0 and ignoring (reason, verdict) stalewatch_verdict{verdict='stale'} == 1)" $of | query | sortByLabel "reason" }}
            {{- range $reasons }}
            {{- if eq .Labels.reason "ghost" }} Deleted, and still held: {{ .Value }}.
            {{- else if eq .Labels.reason "missing" }} Created, and not seen yet: {{ .Value }}.
            {{- else if eq .Labels.reason "replaced" }} Made again, with the old one still held: {{ .Value }}.
            {{- else }} Changed, with an older version held: {{ .Value }}.{{ end }}{{ end }}
            {{- $old := false }}{{ range $reasons }}{{ if ne .Labels.reason "missing" }}{{ $old = true }}{{ end }}{{ end }}
            {{- if $old }} It may still use a credential or right that was revoked or rotated.{{ end }}
            {{- with printf "max_over_time(stalewatch_verdict{%s, stage!='reconciled', group=~'|rbac.authorization.k8s.io', resource=~'secrets|serviceaccounts|(cluster)?role(binding)?s', verdict='stale'}[5m]) == 1" $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchIdentityStale.md

      - record: subject:stalewatch_cache_staleness_seconds:max
        expr: |
          max by (cluster, namespace, subject) (
            stalewatch_staleness_seconds{stage!="reconciled", group!="rbac.authorization.k8s.io"}
            and ignoring (verdict) (
              stalewatch_verdict{verdict="stale"} == 1
              unless
              stalewatch_verdict{group="", resource=~"secrets|serviceaccounts"}
            )
          )

      - record: alert:stalewatch_cache_stale:condition
        expr: |
          subject:stalewatch_cache_staleness_seconds:max and on (cluster, namespace, subject) stalewatch_subject_local == 1
          or on (cluster, subject) subject:stalewatch_cache_staleness_seconds:max
          or on (cluster, namespace, subject) (
            0 * max_over_time(subject:stalewatch_cache_staleness_seconds:max[2m])
            and on (cluster, namespace, subject) ALERTS{alertname="StalewatchCacheStale", alertstate="firing"}
          )

      - alert: StalewatchCacheStale
        expr: |
          alert:stalewatch_cache_stale:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_cache_stale:condition
        for: 2m
        labels:
          severity: critical
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller's cache is stale.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            {{ $labels.subject }}
            {{- if gt $value 0.0 }} has been missing a change for {{ printf "%.0f" $value }} s.
            {{- else }} was {{ with printf "max_over_time(subject:stalewatch_cache_staleness_seconds:max{%s}[10m])" $of | query }}{{ first . | value | printf "%.0f" }} s {{ end }}behind,
            {{- if printf "stalewatch_verdict{%s, stage=~'delivered|cached|handled', verdict='unknown'} == 1 or absent(stalewatch_verdict{%s})" $of $of | query }} and stalewatch can no longer tell whether it is.
            {{- else }} and has caught up.{{ end }}{{ end }}
            {{- range $i, $v := printf "stalewatch_cause{%s, stage!='reconciled'} and ignoring (cause, verdict) stalewatch_verdict{verdict='stale'} == 1" $of | query | sortByLabel "pod" | sortByLabel "stage" | sortByLabel "resource" }}
            {{- if lt $i 5 }} {{ if eq $i 0 }}Likeliest cause for{{ else }}For{{ end }} {{ $v.Labels.resource }} at {{ $v.Labels.stage }} in {{ or $v.Labels.pod $v.Labels.instance }}: {{ $v.Labels.cause }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
            {{- $reasons := printf "max by (reason) (stalewatch_divergent_objects{%s, stage!='reconciled'} > 0 and ignoring (reason, verdict) stalewatch_verdict{verdict='stale'} == 1)" $of | query | sortByLabel "reason" }}
            {{- range $reasons }}
            {{- if eq .Labels.reason "ghost" }} Deleted, and still held: {{ .Value }}.
            {{- else if eq .Labels.reason "missing" }} Created, and not seen yet: {{ .Value }}.
            {{- else if eq .Labels.reason "replaced" }} Made again, with the old one still held: {{ .Value }}.
            {{- else }} Changed, with an older version held: {{ .Value }}.{{ end }}{{ end }}
            {{- with printf "max_over_time(stalewatch_verdict{%s, stage!='reconciled', verdict='stale'}[5m]) == 1" $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheStale.md

      - record: alert:stalewatch_cache_divergent:condition
        expr: |
          max by (cluster, namespace, subject) (
            sum without (reason) (stalewatch_divergent_objects{stage!="reconciled"})
          ) > 0

      - alert: StalewatchCacheDivergent
        expr: |
          alert:stalewatch_cache_divergent:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_cache_divergent:condition
        for: 10m
        keep_firing_for: 1m
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller's cache keeps differing from the cluster.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            {{ $labels.subject }} has had objects out of date for longer than the grace period at every
            check. Its worst cache now has {{ $value }} of them.
            {{- with printf "stalewatch_divergent_objects{%s, stage!='reconciled'} > 0" $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCacheDivergent.md

      - record: subject:stalewatch_reconcile_staleness_seconds:max
        expr: |
          max by (cluster, namespace, subject) (
            stalewatch_staleness_seconds{stage="reconciled"} and ignoring (verdict) stalewatch_verdict{verdict="stale"} == 1
          )
          unless on (cluster, namespace, subject) stalewatch_coverage_gaps{cause="scaled_to_zero"}

      - record: alert:stalewatch_reconcile_behind:condition
        expr: |
          subject:stalewatch_reconcile_staleness_seconds:max and on (cluster, namespace, subject) stalewatch_subject_local == 1
          or on (cluster, subject) subject:stalewatch_reconcile_staleness_seconds:max

      - alert: StalewatchReconcileBehind
        expr: |
          alert:stalewatch_reconcile_behind:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_reconcile_behind:condition
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: Changes are not being reconciled.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            A change that {{ $labels.subject }} should reconcile has waited {{ printf "%.0f" $value }} s.
            {{- range $i, $v := printf "group by (resource, cause) (stalewatch_cause{%s, stage='reconciled'} and ignoring (cause, verdict) stalewatch_verdict{verdict='stale'} == 1)" $of | query | sortByLabel "cause" | sortByLabel "resource" }}
            {{- if lt $i 5 }} {{ if eq $i 0 }}Likeliest cause for{{ else }}For{{ end }} {{ $v.Labels.resource }}: {{ $v.Labels.cause }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
            {{- with printf "stalewatch_verdict{%s, stage='reconciled', verdict='stale'} == 1" $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchReconcileBehind.md

      # 1 if its workload has no ready pod, and 0 if it only lacks a leader. Absent if it is up, or off on purpose.
      - record: subject:stalewatch_down:max
        expr: |
          (
            group by (cluster, namespace, subject) (stalewatch_coverage_gaps{cause="not_running"})
            or
            max by (cluster, namespace, subject) (stalewatch_leader_live) == 0
          )
          unless on (cluster, namespace, subject) stalewatch_coverage_gaps{cause="scaled_to_zero"}

      - record: alert:stalewatch_no_leader:condition
        expr: |
          subject:stalewatch_down:max and on (cluster, namespace, subject) stalewatch_subject_local == 1
          or on (cluster, subject) subject:stalewatch_down:max

      - alert: StalewatchNoLeader
        expr: |
          alert:stalewatch_no_leader:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_no_leader:condition
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: critical
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller has no live leader, or no ready pod.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            No replica of {{ $labels.subject }}
            {{- if gt $value 0.0 }} is ready, though its workload wants some.
            Run: {{ with printf "stalewatch_subject_info{%s, workload!=''}" $of | query }}{{ with first . -}}
            kubectl -n {{ .Labels.workload_namespace }} get deployments,statefulsets,daemonsets {{ .Labels.workload }} --ignore-not-found{{ end }}
            {{- else }}kubectl get deployments,statefulsets,daemonsets --all-namespaces{{ end }}
            {{- else }} holds and renews its Lease, so nothing is reconciled.
            Run: {{ with printf "stalewatch_leader_info{%s}" $of | query }}{{ with first . -}}
            kubectl -n {{ .Labels.lease_namespace }} describe lease {{ .Labels.lease }}{{ end }}
            {{- else }}kubectl get leases --all-namespaces{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchNoLeader.md

      - record: alert:stalewatch_watch_error_loop:condition
        # 410 Gone ("expired") is routine. client-go backs off to about one try a minute, so a loop
        # shows at least four errors in the window.
        expr: |
          max by (cluster, namespace, subject) (
            sum without (reason) (increase(stalewatch_watch_errors_total{reason!="expired"}[5m]))
          ) >= 3

      - alert: StalewatchWatchErrorLoop
        expr: |
          alert:stalewatch_watch_error_loop:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_watch_error_loop:condition
        for: 15m
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-01
        annotations:
          summary: A controller's lists or watches keep failing.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            The API server refused or dropped about {{ printf "%.0f" $value }} lists or watches of {{ $labels.subject }} in five minutes.
            {{- range $i, $v := printf "group by (resource, reason) (increase(stalewatch_watch_errors_total{%s, reason!='expired'}[5m]) > 0)" $of | query | sortByLabel "reason" | sortByLabel "resource" }}
            {{- if lt $i 5 }} {{ $v.Labels.resource }}: {{ $v.Labels.reason }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
            {{- with printf "increase(stalewatch_watch_errors_total{%s, reason!='expired'}[5m]) > 0" $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchWatchErrorLoop.md

      - record: alert:stalewatch_repeated_episodes:condition
        # The maximum, since one fault shows at every stage and often in every replica. increase()
        # extrapolates, hence 2.5 for "three or more".
        expr: |
          max by (cluster, namespace, subject) (
            increase(stalewatch_episodes_total{stage!="reconciled"}[1h]) > 2.5
            or
            increase(stalewatch_heals_total[1h]) > 2.5
          )

      - alert: StalewatchRepeatedEpisodes
        expr: |
          alert:stalewatch_repeated_episodes:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_repeated_episodes:condition
        for: 5m
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller's cache keeps going stale.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            One cache of {{ $labels.subject }} turned stale, or was forced to relist,
            about {{ $value | printf "%.0f" }} times in the last hour.
            {{- with printf "increase(stalewatch_episodes_total{%s}[1h]) > 0 or increase(stalewatch_heals_total{%s}[1h]) > 0" $of $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchRepeatedEpisodes.md

      - record: alert:stalewatch_version_regression:condition
        # A first sample that already has a count is told from an old one as in writes.rules.yaml.
        expr: |
          max by (cluster, namespace, subject) (
            increase(stalewatch_version_regressions_total[30m]) > 0
            or (
              stalewatch_version_regressions_total > 0
              and (
                count_over_time(stalewatch_version_regressions_total[30m])
                < ignoring (group, resource) group_left count_over_time(stalewatch_subject_local[30m])
              )
              unless last_over_time(stalewatch_version_regressions_total[1h] offset 30m)
            )
            or
            stalewatch_version_regressions_total > 0
            and ignoring (subject, group, resource) process_start_time_seconds > time() - 30 * 60
          )

      - alert: StalewatchVersionRegression
        expr: |
          alert:stalewatch_version_regression:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_version_regression:condition
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller's view of the cluster moved backwards.
          description: >-
            {{ $labels.subject }} was given an older state than one that it had already seen, and may have
            acted on objects that are gone. Most likely an API server lags behind its peers, or etcd was restored.
            Run: kubectl get --raw '/readyz?verbose'
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchVersionRegression.md
