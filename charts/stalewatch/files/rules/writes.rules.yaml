# A subject changed the cluster from an outdated view, or keeps writing one object.
#
# A refused write did no harm, and racing writes are normal, so neither fires. A counter starts at 0 with
# the subject's first request for its resource. The half after `or` catches a first request that was
# itself a stale write.
groups:
  - name: stalewatch-writes
    rules:
      - alert: StalewatchIdentityStaleWrite
        expr: |
          max by (cluster, namespace, subject) (
            (
              increase(stalewatch_stale_writes_total{kind!="refused"}[15m]) > 0
              or
              stalewatch_stale_writes_total{kind!="refused"} > 0 unless last_over_time(stalewatch_stale_writes_total[1h] offset 15m)
            )
            and (
              stalewatch_stale_writes_total{group="", resource=~"secrets|serviceaccounts"}
              or
              stalewatch_stale_writes_total{group="rbac.authorization.k8s.io"}
            )
          )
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
            {{- $writes := printf "(increase(stalewatch_stale_writes_total{%s, kind!='refused'}[15m]) > 0 or stalewatch_stale_writes_total{%s, kind!='refused'} > 0 unless last_over_time(stalewatch_stale_writes_total[1h] offset 15m)) and (stalewatch_stale_writes_total{group='', resource=~'secrets|serviceaccounts'} or stalewatch_stale_writes_total{group='rbac.authorization.k8s.io'})" $of $of | query | sortByLabel "kind" | sortByLabel "resource" | sortByLabel "pod" }}
            {{- range $i, $v := $writes }}
            {{- if lt $i 5 }} {{ $v.Labels.resource }} in {{ or $v.Labels.pod $v.Labels.instance }}: {{ $v.Labels.kind }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
            {{- with $writes }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchIdentityStaleWrite.md

      - alert: StalewatchStaleWrite
        expr: |
          max by (cluster, namespace, subject) (
            (
              increase(stalewatch_stale_writes_total{kind!="refused"}[15m]) > 0
              or
              stalewatch_stale_writes_total{kind!="refused"} > 0 unless last_over_time(stalewatch_stale_writes_total[1h] offset 15m)
            )
            unless (
              stalewatch_stale_writes_total{group="", resource=~"secrets|serviceaccounts"}
              or
              stalewatch_stale_writes_total{group="rbac.authorization.k8s.io"}
            )
          )
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller changed objects from a stale view.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            The API server accepted writes that {{ $labels.subject }} made while it lacked a change.
            {{- $writes := printf "(increase(stalewatch_stale_writes_total{%s, kind!='refused'}[15m]) > 0 or stalewatch_stale_writes_total{%s, kind!='refused'} > 0 unless last_over_time(stalewatch_stale_writes_total[1h] offset 15m)) unless (stalewatch_stale_writes_total{group='', resource=~'secrets|serviceaccounts'} or stalewatch_stale_writes_total{group='rbac.authorization.k8s.io'})" $of $of | query | sortByLabel "kind" | sortByLabel "resource" | sortByLabel "pod" }}
            {{- range $i, $v := $writes }}
            {{- if lt $i 5 }} {{ $v.Labels.resource }} in {{ or $v.Labels.pod $v.Labels.instance }}: {{ $v.Labels.kind }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
            {{- with $writes }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchStaleWrite.md

      - alert: StalewatchWriteLoop
        # The exporter has already waited for a whole window.
        expr: max by (cluster, namespace, subject, group, resource) (stalewatch_looping_objects) > 0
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
