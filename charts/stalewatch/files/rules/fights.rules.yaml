# Two writers keep undoing each other's changes.
groups:
  - name: stalewatch-fights
    rules:
      # Bursts in one object after another would otherwise add up to a lasting count.
      - record: subject_resource:stalewatch_contested_objects:max
        expr: |
          max by (cluster, namespace, subject, group, resource) (
            stalewatch_contested_objects > 0 unless stalewatch_contested_objects == stalewatch_contested_burst_objects
          )

      - record: alert:stalewatch_fight:condition
        # One burst keeps an object contested for a window, so the alert's `for` must be longer than --churn.window.
        expr: |
          subject_resource:stalewatch_contested_objects:max
          and on (cluster, namespace, subject) stalewatch_subject_local == 1
          or on (cluster, subject, group, resource) subject_resource:stalewatch_contested_objects:max

      - alert: StalewatchFight
        expr: |
          alert:stalewatch_fight:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_fight:condition
        for: 10m
        keep_firing_for: 3m
        labels:
          severity: warning
          cis_safeguard: "4.1"
          nist_csf: DE.CM-09
        annotations:
          summary: Two writers keep undoing each other's changes.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            Writers are fighting over {{ $value }} of the {{ $labels.resource }}{{ with $labels.group }}.{{ . }}{{ end }}
            that {{ $labels.subject }} watches. Its report names the objects, the fields and the managers.
            {{- with printf "stalewatch_contested_objects{%s} > 0" $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchFight.md
