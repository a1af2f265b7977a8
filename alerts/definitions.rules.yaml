# A custom resource's definition no longer matches what its controller was built or started with.
#
# These alerts keep group and resource, because each definition is a finding of its own. Their
# `for` leaves a rolling upgrade the time to replace the subject's pods. As in
# freshness.rules.yaml, a sidecar's alert stands for a standalone instance's too.
groups:
  - name: stalewatch-definitions
    rules:
      # A dropped field is drift of unknown age, and has the value 0. The group of a CRD always has a dot.
      # A first sample that already has a count is told from an old one as in writes.rules.yaml.
      - record: resource:stalewatch_dropped_fields:recent30m
        expr: |
          0 * max by (cluster, namespace, subject, group, resource) (
            increase(stalewatch_api_warnings_total{kind="unknown_field", group=~".+[.].+"}[30m]) > 0
            or (
              stalewatch_api_warnings_total{kind="unknown_field", group=~".+[.].+"} > 0
              and (
                count_over_time(stalewatch_api_warnings_total[30m])
                < ignoring (group, resource, kind) group_left count_over_time(stalewatch_subject_local[30m])
              )
              unless last_over_time(stalewatch_api_warnings_total[1h] offset 30m)
            )
            or (
              stalewatch_api_warnings_total{kind="unknown_field", group=~".+[.].+"} > 0
              and ignoring (subject, group, resource, kind) process_start_time_seconds > time() - 30 * 60
            )
          )

      - record: alert:stalewatch_crd_drift:condition
        expr: |
          max by (cluster, namespace, subject, group, resource) (stalewatch_crd_drift_seconds) > 0
          and on (cluster, namespace, subject) stalewatch_subject_local == 1
          or on (cluster, subject, group, resource) max by (cluster, namespace, subject, group, resource) (stalewatch_crd_drift_seconds) > 0
          or on (cluster, namespace, subject, group, resource) resource:stalewatch_dropped_fields:recent30m

      - alert: StalewatchCRDDrift
        expr: |
          alert:stalewatch_crd_drift:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_crd_drift:condition
        for: 15m
        keep_firing_for: 2m
        labels:
          severity: warning
          cis_safeguard: "4.1"
          nist_csf: DE.CM-09
        annotations:
          summary: >-
            {{ if $value }}A definition changed under a running controller.{{ else }}A definition drops fields that its controller writes.{{ end }}
          description: >-
            The definition of {{ $labels.resource }}.{{ $labels.group }}
            {{ if $value }}changed {{ $value | humanizeDuration }} ago, and {{ $labels.subject }} has neither restarted nor received the change.
            {{- else }}lacks fields that {{ $labels.subject }} writes, so their data is lost. Its status page names them.{{ end }}
            Run: kubectl get crd {{ $labels.resource }}.{{ $labels.group }} -o yaml --show-managed-fields
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCRDDrift.md

      - record: alert:stalewatch_crd_pin_drift:condition
        expr: |
          max by (cluster, namespace, subject, group, resource) (stalewatch_crd_pin_drift) > 0
          and on (cluster, namespace, subject) stalewatch_subject_local == 1
          or on (cluster, subject, group, resource) max by (cluster, namespace, subject, group, resource) (stalewatch_crd_pin_drift) > 0

      - alert: StalewatchCRDPinDrift
        expr: |
          alert:stalewatch_crd_pin_drift:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_crd_pin_drift:condition
        for: 15m
        keep_firing_for: 2m
        labels:
          severity: warning
          cis_safeguard: "4.1"
          nist_csf: DE.CM-09
        annotations:
          summary: A definition differs from the one that its controller shipped with.
          description: >-
            The installed definition of {{ $labels.resource }}.{{ $labels.group }} differs from the manifest
            pinned for {{ $labels.subject }}. Differences: {{ $value }}.
            Run: kubectl get crd {{ $labels.resource }}.{{ $labels.group }} -o yaml --show-managed-fields
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCRDPinDrift.md

      - record: resource:stalewatch_crd_loosened:max
        # The second half catches a schema that was opened and closed again, even between two
        # scrapes. An upgrade that loosens a schema changes it only once.
        expr: |
          max by (cluster, namespace, subject, group, resource) (
            stalewatch_crd_loosened == 1
            or (
              stalewatch_crd_loosenings_total
              and increase(stalewatch_crd_loosenings_total[30m]) > 0
              and ignoring (change) increase(stalewatch_crd_changes_total{change="schema"}[30m]) > 1.5
            )
          )

      - record: alert:stalewatch_schema_loosened:condition
        expr: |
          resource:stalewatch_crd_loosened:max and on (cluster, namespace, subject) stalewatch_subject_local == 1
          or on (cluster, subject, group, resource) resource:stalewatch_crd_loosened:max

      - alert: StalewatchSchemaLoosened
        expr: |
          alert:stalewatch_schema_loosened:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_schema_loosened:condition
        for: 10m
        keep_firing_for: 3m
        labels:
          severity: warning
          cis_safeguard: "4.1"
          nist_csf: DE.CM-03
        annotations:
          summary: A schema was loosened behind its controller's back.
          description: >-
            The schema of {{ $labels.resource }}.{{ $labels.group }} admits, or for a while admitted, values
            that {{ $labels.subject }} expects the API server to refuse.
            Run: kubectl get crd {{ $labels.resource }}.{{ $labels.group }} -o yaml --show-managed-fields
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchSchemaLoosened.md

      - record: alert:stalewatch_dangling_informer:condition
        expr: max by (cluster, namespace, subject, group, resource) (stalewatch_dangling_informers) > 0

      - alert: StalewatchDanglingInformer
        expr: |
          alert:stalewatch_dangling_informer:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_dangling_informer:condition
        for: 10m
        keep_firing_for: 3m
        labels:
          severity: warning
          cis_safeguard: "4.1"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller still watches something that is no longer served.
          description: >-
            {{ $labels.subject }} has an informer for {{ $labels.resource }}{{ with $labels.group }}.{{ . }}{{ end }},
            whose definition or version is gone. What it holds will never be updated.
            Run: kubectl api-resources --api-group={{ $labels.group }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchDanglingInformer.md
