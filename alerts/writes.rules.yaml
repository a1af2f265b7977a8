# A subject changed the cluster from an outdated view, or keeps writing one object.
#
# A refused write did no harm, and racing writes are normal, so neither fires.
groups:
  - name: stalewatch-writes
    rules:
      # A count above 0 alone proves nothing recent, since Prometheus may be younger than the sidecar.
      # It is recent if it rose, if an earlier scrape in the window lacked the series (the first request
      # for a resource was itself a stale write), or if the whole process is younger than the window.
      - record: kind:stalewatch_stale_writes:recent15m
        expr: |
          increase(stalewatch_stale_writes_total{kind!="refused"}[15m]) > 0
          or (
            stalewatch_stale_writes_total{kind!="refused"} > 0
            and (
              count_over_time(stalewatch_stale_writes_total[15m])
              < ignoring (group, resource, kind) group_left count_over_time(stalewatch_subject_local[15m])
            )
            unless last_over_time(stalewatch_stale_writes_total[1h] offset 15m)
          )
          or (
            stalewatch_stale_writes_total{kind!="refused"} > 0
            and ignoring (subject, group, resource, kind) process_start_time_seconds > time() - 15 * 60
          )

      - record: alert:stalewatch_identity_stale_write:condition
        expr: |
          max by (cluster, namespace, subject) (
            kind:stalewatch_stale_writes:recent15m
            and (
              kind:stalewatch_stale_writes:recent15m{group="", resource=~"secrets|serviceaccounts"}
              or
              kind:stalewatch_stale_writes:recent15m{group="rbac.authorization.k8s.io"}
            )
          )

      - alert: StalewatchIdentityStaleWrite
        expr: |
          alert:stalewatch_identity_stale_write:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_identity_stale_write:condition
        labels:
          severity: critical
          cis_safeguard: "8.11"
          nist_csf: PR.AA-05
          owasp_nhi: "NHI1:2025"
        annotations:
          summary: A controller changed Secrets, ServiceAccounts or RBAC objects from a stale view.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            {{ $labels.subject }} may have restored or issued credentials or rights that were revoked or rotated.
            {{- $writes := printf "kind:stalewatch_stale_writes:recent15m{%s} and (kind:stalewatch_stale_writes:recent15m{group='', resource=~'secrets|serviceaccounts'} or kind:stalewatch_stale_writes:recent15m{group='rbac.authorization.k8s.io'})" $of | query | sortByLabel "kind" | sortByLabel "resource" | sortByLabel "pod" }}
            {{- range $i, $v := $writes }}
            {{- if lt $i 5 }} {{ $v.Labels.resource }} in {{ or $v.Labels.pod $v.Labels.instance }}: {{ $v.Labels.kind }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
            {{- with $writes }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchIdentityStaleWrite.md

      - record: alert:stalewatch_stale_write:condition
        expr: |
          max by (cluster, namespace, subject) (
            kind:stalewatch_stale_writes:recent15m
            unless (
              kind:stalewatch_stale_writes:recent15m{group="", resource=~"secrets|serviceaccounts"}
              or
              kind:stalewatch_stale_writes:recent15m{group="rbac.authorization.k8s.io"}
            )
          )

      - alert: StalewatchStaleWrite
        expr: |
          alert:stalewatch_stale_write:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_stale_write:condition
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller changed objects from a stale view.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            The API server accepted writes that {{ $labels.subject }} made while it lacked a change.
            {{- $writes := printf "kind:stalewatch_stale_writes:recent15m{%s} unless (kind:stalewatch_stale_writes:recent15m{group='', resource=~'secrets|serviceaccounts'} or kind:stalewatch_stale_writes:recent15m{group='rbac.authorization.k8s.io'})" $of | query | sortByLabel "kind" | sortByLabel "resource" | sortByLabel "pod" }}
            {{- range $i, $v := $writes }}
            {{- if lt $i 5 }} {{ $v.Labels.resource }} in {{ or $v.Labels.pod $v.Labels.instance }}: {{ $v.Labels.kind }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
            {{- with $writes }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchStaleWrite.md

      - record: alert:stalewatch_write_loop:condition
        # The exporter has already waited for a whole window.
        expr: max by (cluster, namespace, subject, group, resource) (stalewatch_looping_objects) > 0

      - alert: StalewatchWriteLoop
        expr: |
          alert:stalewatch_write_loop:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_write_loop:condition
        keep_firing_for: 6m
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller keeps writing the same objects.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            {{ $labels.subject }} is in a loop on {{ $value }} of its {{ $labels.resource }}{{ with $labels.group }}.{{ . }}{{ end }}:
            each change prompts the next, or each fails from the same outdated version.
            {{- with printf "max_over_time(stalewatch_looping_objects{%s}[10m]) > 0" $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchWriteLoop.md
