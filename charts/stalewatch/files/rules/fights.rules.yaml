# Two writers keep undoing each other's changes.
groups:
  - name: stalewatch-fights
    rules:
      - alert: StalewatchFight
        # One burst keeps an object contested for a window, so this must be longer than --churn.window.
        expr: max by (cluster, namespace, subject, group, resource) (stalewatch_contested_objects) > 0
        for: 10m
        keep_firing_for: 3m
        labels:
          severity: warning
          cis_safeguard: "4.1"
          nist_csf: DE.CM-09
        annotations:
          summary: Two writers keep undoing each other's changes.
          description: >-
            Writers are fighting over {{ $value }} of the {{ $labels.resource }}{{ with $labels.group }}.{{ . }}{{ end }}
            that {{ $labels.subject }} watches. Its report names the objects, the fields and the managers.
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchFight.md
