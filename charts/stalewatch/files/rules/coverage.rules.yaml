# stalewatch cannot tell. Without these alerts, silence could mean either fresh or unwatched.
groups:
  - name: stalewatch-coverage
    rules:
      - record: alert:stalewatch_reference_blind:condition
        # Every reference of one process is down. A single blind resource is StalewatchVerdictUnknown.
        expr: |
          count by (cluster, namespace, subject) (
            max without (group, resource) (stalewatch_shadow_up) == 0
            and
            group without (group, resource, stage, witness, cause) (stalewatch_cause{cause=~"reference_blind|starting"})
          )

      - alert: StalewatchReferenceBlind
        expr: |
          alert:stalewatch_reference_blind:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_reference_blind:condition
        for: 3m
        # Outlasts the windows of the alerts that it inhibits, so that none fires as the outage ends.
        keep_firing_for: 10m
        labels:
          severity: warning
          cis_safeguard: "8.2"
          nist_csf: DE.CM-01
        annotations:
          summary: stalewatch cannot verify anything against the API server.
          description: >-
            Most likely the API server is down, or out of the pod's reach.
            Until it is back, stalewatch cannot tell whether {{ $labels.subject }} is fresh.
            Run: kubectl get --raw '/readyz?verbose'
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchReferenceBlind.md

      - record: alert:stalewatch_verdict_unknown:condition
        # By share of time, so that short blips never add up and a flapping view cannot reset `for`.
        # The window is short so that the alert ends before StalewatchReferenceBlind stops muting it.
        # The causes left out are the nature of a resource or of the set-up, or fit a healthy controller
        # with one slow or broken object.
        # The gaps left out have alerts of their own.
        expr: |
          max by (cluster, namespace, subject) (
            rate(stalewatch_verdict_seconds_total{verdict="unknown"}[4m]) > 0.5
            unless ignoring (verdict, cause)
            last_over_time(stalewatch_cause{cause=~"no_witness|no_observed_generation|other_manager|opaque_versions|reconcile_unfinished|failure_unchanged"}[5m])
            or
            stalewatch_coverage_gaps{cause!~"no_leader|scope_cap|no_sign_of_life"}
          )
          unless on (cluster, namespace, subject) stalewatch_coverage_gaps{cause=~"not_running|scaled_to_zero"}

      - alert: StalewatchVerdictUnknown
        expr: |
          alert:stalewatch_verdict_unknown:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_verdict_unknown:condition
        for: 10m
        labels:
          severity: warning
          cis_safeguard: "8.2"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller's freshness has been unknown for too long.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            stalewatch cannot tell whether {{ $labels.subject }} is fresh.
            {{- range $i, $v := printf "group by (resource, cause) (stalewatch_cause{%s, cause!~'no_witness|no_observed_generation|other_manager|opaque_versions|reconcile_unfinished|failure_unchanged'} and ignoring (cause, verdict) stalewatch_verdict{verdict='unknown'} == 1)" $of | query | sortByLabel "cause" | sortByLabel "resource" }}
            {{- if lt $i 5 }} {{ $v.Labels.resource }}: {{ $v.Labels.cause }}.{{ else if eq $i 5 }} And more.{{ end }}{{ end }}
            {{- range printf "group by (cause) (stalewatch_coverage_gaps{%s})" $of | query | sortByLabel "cause" }} As a whole: {{ .Labels.cause }}.{{ end }}
            {{- with printf "stalewatch_subject_verdict{%s, verdict='unknown'} == 1 or stalewatch_verdict{%s, verdict='unknown'} == 1" $of $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchVerdictUnknown.md

      - record: alert:stalewatch_coverage_gap:condition
        expr: |
          label_replace(
            group by (cluster, namespace, subject) (stalewatch_witness_up or stalewatch_verdict)
            unless
            group by (cluster, namespace, subject) (stalewatch_verdict{verdict!="unknown"} == 1),
            "gap", "nothing_judged", "", ""
          )
          or label_replace(
            group by (cluster, namespace, subject) (stalewatch_scopes_dropped > 0),
            "gap", "scopes_dropped", "", ""
          )
          or label_replace(
            group by (cluster, namespace, subject) (stalewatch_coverage_gaps{cause="no_sign_of_life"}),
            "gap", "no_sign_of_life", "", ""
          )
          or label_replace(
            group by (cluster, namespace, subject) (stalewatch_coverage_gaps{cause="scaled_to_zero"}),
            "gap", "scaled_to_zero", "", ""
          )
          or label_replace(
            group by (cluster, namespace, subject) (stalewatch_cause{cause=~"other_manager|reconcile_unfinished|failure_unchanged"}),
            "gap", "status_undecided", "", ""
          )
          or label_replace(
            group by (cluster, namespace, subject) (stalewatch_crd_up == 0),
            "gap", "definitions_unreadable", "", ""
          )
          or label_replace(
            label_replace(group by (cluster, namespace) (stalewatch_discovery_successful == 0), "subject", "discovery", "", ""),
            "gap", "discovery_incomplete", "", ""
          )

      - alert: StalewatchCoverageGap
        expr: |
          alert:stalewatch_coverage_gap:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_coverage_gap:condition
        for: 30m
        labels:
          severity: info
          cis_safeguard: "8.2"
          nist_csf: DE.CM-09
        annotations:
          summary: Part of a controller is not being judged.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            The set-up of stalewatch for {{ $labels.subject }} leaves a gap: {{ $labels.gap }}.
            {{- with printf "stalewatch_scopes_dropped{%s}" $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchCoverageGap.md

      - alert: StalewatchSidecarDown
        # The container label finds a target that never came up; build_info, one without that label.
        expr: |
          count by (cluster, namespace, team) (
            up{container="stalewatch"} == 0
            or
            (up == 0 and on (cluster, job, instance) last_over_time(stalewatch_build_info[6h]))
          )
        for: 10m
        keep_firing_for: 2m
        labels:
          severity: warning
          cis_safeguard: "8.2"
          nist_csf: DE.CM-09
        annotations:
          summary: Prometheus cannot scrape stalewatch.
          description: >-
            Scrapes fail for {{ $value }} of the stalewatch containers{{ with $labels.namespace }} in {{ . }}{{ end }},
            so no alert can fire for what they watch.
            Run: kubectl{{ with $labels.namespace }} -n {{ . }}{{ end }} get pods
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchSidecarDown.md

      - record: alert:stalewatch_sidecar_gone:condition
        # An instance that finds its subjects by itself lets go of one only when it was uninstalled or renamed.
        # A sidecar goes with its pods when the workload is scaled to zero, which a standalone instance or
        # kube-state-metrics can tell.
        expr: |
          group by (cluster, namespace, subject) (
            last_over_time(stalewatch_verdict{verdict="fresh"}[6h])
            unless on (cluster, namespace, job) stalewatch_discovery_successful
          )
          unless
          group by (cluster, namespace, subject) (stalewatch_verdict{verdict="fresh"})
          unless on (cluster, namespace, subject) (
            last_over_time(stalewatch_subject_info{workload!=""}[6h])
            and on (cluster, workload_namespace, workload) (
              stalewatch_subject_info and on (cluster, namespace, subject) stalewatch_coverage_gaps{cause="scaled_to_zero"}
              or label_replace(
                label_replace(kube_deployment_spec_replicas == 0, "workload", "$1", "deployment", "(.+)"),
                "workload_namespace", "$1", "namespace", "(.+)"
              )
            )
          )

      - alert: StalewatchSidecarGone
        expr: |
          alert:stalewatch_sidecar_gone:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_sidecar_gone:condition
        for: 15m
        labels:
          severity: warning
          cis_safeguard: "8.2"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller that was watched no longer is.
          description: >-
            Nothing reports a verdict on {{ $labels.subject }} any more.
            Run: kubectl{{ with $labels.namespace }} -n {{ . }}{{ end }} get pods -L stalewatch.io/inject
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchSidecarGone.md

      - alert: StalewatchInjectionMissed
        expr: max by (cluster, namespace, workload_namespace, team) (stalewatch_injection_missed_pods) > 0
        for: 10m
        keep_firing_for: 2m
        labels:
          severity: warning
          cis_safeguard: "8.2"
          nist_csf: DE.CM-09
        annotations:
          summary: Pods that asked for the sidecar run without it.
          description: >-
            In {{ $labels.workload_namespace }}, {{ $value }} of the pods labelled stalewatch.io/inject
            started with no stalewatch container.
            Run: kubectl -n {{ $labels.workload_namespace }} get pods -l stalewatch.io/inject=true
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchInjectionMissed.md

      - alert: StalewatchInjectionScanFailing
        expr: max by (cluster, namespace, team) (stalewatch_injection_scan_successful) == 0
        for: 30m
        labels:
          severity: info
          cis_safeguard: "8.2"
          nist_csf: DE.CM-09
        annotations:
          summary: The webhook cannot look for pods that missed injection.
          description: >-
            No replica of the webhook{{ with $labels.namespace }} in {{ . }}{{ end }} can list pods, so
            StalewatchInjectionMissed cannot fire.
            Run: kubectl{{ with $labels.namespace }} -n {{ . }}{{ end }} logs -l stalewatch.io/component=injector
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchInjectionScanFailing.md

      - alert: StalewatchEvidenceDropped
        # The first half also has the drops from before the first scrape of a new process.
        expr: |
          sum by (cluster, namespace, team) (
            stalewatch_evidence_dropped_total > 0 and process_start_time_seconds > time() - 30 * 60
            or
            increase(stalewatch_evidence_dropped_total[30m]) > 0
          )
        labels:
          severity: warning
          cis_safeguard: "8.9"
          nist_csf: DE.CM-09
        annotations:
          summary: The evidence log has a gap.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q" $labels.cluster $labels.namespace -}}
            stalewatch{{ with $labels.namespace }} in {{ . }}{{ end }} dropped about {{ $value | printf "%.0f" }} of its
            evidence records, because they could not be written to standard output in time.
            {{- with printf "stalewatch_evidence_dropped_total{%s} > 0 and process_start_time_seconds > time() - 30 * 60 or increase(stalewatch_evidence_dropped_total{%s}[30m]) > 0" $of $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} describe pod {{ .Labels.pod }}{{ else }}curl {{ .Labels.instance }}/metrics{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchEvidenceDropped.md

      - alert: StalewatchConfigReloadFailed
        expr: min by (cluster, namespace, team) (stalewatch_config_last_reload_successful) == 0
        for: 10m
        keep_firing_for: 2m
        labels:
          severity: warning
          cis_safeguard: "4.1"
          nist_csf: DE.CM-09
        annotations:
          summary: stalewatch refused its new configuration.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q" $labels.cluster $labels.namespace -}}
            stalewatch{{ with $labels.namespace }} in {{ . }}{{ end }} runs on its last good configuration,
            and will not start again until the file is fixed.
            {{- with printf "stalewatch_config_last_reload_successful{%s} == 0" $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} logs {{ .Labels.pod }} -c stalewatch --tail=20{{ else }}curl {{ .Labels.instance }}/metrics{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchConfigReloadFailed.md
