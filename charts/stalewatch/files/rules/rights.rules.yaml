# A controller lacks a right. Rights that it holds and was not seen to use raise nothing.
groups:
  - name: stalewatch-rights
    rules:
      - record: alert:stalewatch_right_missing:condition
        # One refusal, as when a controller probes for an optional feature, leaves the window before
        # `for` has passed. The window outlasts controller-runtime's longest backoff of 1,000 s.
        expr: |
          sum by (cluster, namespace, subject) (
            increase(stalewatch_rights_refusals_total[20m]) > 0
            and ignoring (state, risk) stalewatch_rights{state="missing"} > 0
          )

      - alert: StalewatchRightMissing
        expr: |
          alert:stalewatch_right_missing:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_right_missing:condition
        for: 25m
        keep_firing_for: 2m
        labels:
          severity: warning
          cis_safeguard: "6.8"
          nist_csf: PR.AA-05
        annotations:
          summary: A controller is refused a right again and again.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            Authorization has kept refusing requests of {{ $labels.subject }} for 25 minutes. Its report names the rights that it lacks.
            {{- with printf "stalewatch_rights{%s, state='missing'} > 0" $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchRightMissing.md
