# The freshness objective: the share of time during which no view of a subject is proven stale.
#
# Unknown time spends no budget and earns none; StalewatchVerdictUnknown covers it. As in
# freshness.rules.yaml, a sidecar's alert stands for a standalone instance's too.
groups:
  - name: stalewatch-objective
    interval: 1m
    rules:
      - record: stalewatch:freshness_objective:ratio
        expr: vector(0.999)

      # One series for each stage, labelled with the worst verdict of any resource and replica. The
      # Assurance dashboard counts its samples, so time with no sidecar, or with a gap, is never taken for fresh.
      - record: subject_stage:stalewatch_verdict:worst
        expr: |
          group by (cluster, namespace, subject, stage, verdict) (stalewatch_verdict{verdict="stale"} == 1)
          or ignoring (verdict)
          group by (cluster, namespace, subject, stage, verdict) (
            stalewatch_verdict{verdict="unknown"} == 1
            unless ignoring (verdict, cause) stalewatch_cause{cause=~"no_observed_generation|other_manager"}
            or
            stalewatch_verdict{verdict="unknown"} and on (cluster, namespace, subject) stalewatch_coverage_gaps
          )
          or ignoring (verdict)
          group by (cluster, namespace, subject, stage, verdict) (stalewatch_verdict{verdict="fresh"} == 1)

      # The subject's worst view. The longer windows are built on this series rather than on the
      # counters, so that they survive the replacement of pods.
      - record: subject:stalewatch_stale:ratio_rate5m
        expr: |
          max by (cluster, namespace, subject) (
            rate(stalewatch_verdict_seconds_total{verdict="stale"}[5m])
          )

      # Each sum is divided by the minutes of its whole window. An average of the samples would let one
      # bad minute of a new subject, or of a new Prometheus, stand for all of it.
      - record: subject:stalewatch_stale:ratio_rate30m
        expr: sum_over_time(subject:stalewatch_stale:ratio_rate5m[30m]) / 30
      - record: subject:stalewatch_stale:ratio_rate1h
        expr: sum_over_time(subject:stalewatch_stale:ratio_rate5m[1h]) / 60
      - record: subject:stalewatch_stale:ratio_rate2h
        expr: sum_over_time(subject:stalewatch_stale:ratio_rate5m[2h]) / 120
      - record: subject:stalewatch_stale:ratio_rate6h
        expr: sum_over_time(subject:stalewatch_stale:ratio_rate5m[6h]) / 360
      - record: subject:stalewatch_stale:ratio_rate1d
        expr: sum_over_time(subject:stalewatch_stale:ratio_rate5m[1d]) / 1440
      - record: subject:stalewatch_stale:ratio_rate3d
        expr: sum_over_time(subject:stalewatch_stale:ratio_rate5m[3d]) / 4320

      # The stale seconds of the last minute, for the alerts' texts. Unlike a rate, these differences add up
      # to what the counters measured, with no delay. A counter that fell has started again from 0. The texts sum
      # a second less than their window, or Prometheus 2 would count the minute at both of its ends.
      - record: subject:stalewatch_stale_seconds:increase1m
        expr: |
          max by (cluster, namespace, subject) (
            stalewatch_verdict_seconds_total{verdict="stale"} < stalewatch_verdict_seconds_total offset 1m
            or
            stalewatch_verdict_seconds_total{verdict="stale"} - stalewatch_verdict_seconds_total offset 1m
          )

      - record: subject:stalewatch_budget_burn:fast
        expr: |
          (
            subject:stalewatch_stale:ratio_rate1h / (1 - scalar(stalewatch:freshness_objective:ratio)) > 14.4
            and
            subject:stalewatch_stale:ratio_rate5m / (1 - scalar(stalewatch:freshness_objective:ratio)) > 14.4
          )
          or
          (
            subject:stalewatch_stale:ratio_rate6h / (1 - scalar(stalewatch:freshness_objective:ratio)) > 6
            and
            subject:stalewatch_stale:ratio_rate30m / (1 - scalar(stalewatch:freshness_objective:ratio)) > 6
          )

      - record: alert:stalewatch_budget_burn_fast:condition
        expr: |
          subject:stalewatch_budget_burn:fast and on (cluster, namespace, subject) stalewatch_subject_local == 1
          or on (cluster, subject) subject:stalewatch_budget_burn:fast

      - alert: StalewatchBudgetBurnFast
        expr: |
          alert:stalewatch_budget_burn_fast:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_budget_burn_fast:condition
        for: 5m
        labels:
          severity: warning
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller is spending its freshness budget fast.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            {{ $labels.subject }} was stale for about {{ with printf "sum_over_time(subject:stalewatch_stale_seconds:increase1m{%s}[59m59s])" $of | query }}{{ first . | value | printf "%.0f" }}{{ end }} s of the last hour.
            At this rate a 30-day budget lasts five days or less.
            {{- with printf "stalewatch_verdict_seconds_total{%s, verdict='stale'} > 0" $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchBudgetBurnFast.md

      - record: subject:stalewatch_budget_burn:slow
        expr: |
          (
            subject:stalewatch_stale:ratio_rate1d / (1 - scalar(stalewatch:freshness_objective:ratio)) > 3
            and
            subject:stalewatch_stale:ratio_rate2h / (1 - scalar(stalewatch:freshness_objective:ratio)) > 3
          )
          or
          (
            subject:stalewatch_stale:ratio_rate3d / (1 - scalar(stalewatch:freshness_objective:ratio)) > 1
            and
            subject:stalewatch_stale:ratio_rate6h / (1 - scalar(stalewatch:freshness_objective:ratio)) > 1
          )

      - record: alert:stalewatch_budget_burn_slow:condition
        expr: |
          subject:stalewatch_budget_burn:slow and on (cluster, namespace, subject) stalewatch_subject_local == 1
          or on (cluster, subject) subject:stalewatch_budget_burn:slow

      - alert: StalewatchBudgetBurnSlow
        expr: |
          alert:stalewatch_budget_burn_slow:condition * on (cluster, namespace, subject) group_left (team, workload_namespace) subject:stalewatch_owner:info
          or ignoring (team, workload_namespace) alert:stalewatch_budget_burn_slow:condition
        for: 1h
        labels:
          severity: info
          cis_safeguard: "8.11"
          nist_csf: DE.CM-09
        annotations:
          summary: A controller is on course to miss its freshness objective.
          description: >-
            {{- $of := printf "cluster=%q, namespace=%q, subject=%q" $labels.cluster $labels.namespace $labels.subject -}}
            {{ $labels.subject }} was stale for about {{ with printf "sum_over_time(subject:stalewatch_stale_seconds:increase1m{%s}[23h59m59s])" $of | query }}{{ first . | value | printf "%.0f" }}{{ end }} s of the last day.
            At this rate a 30-day budget runs out early.
            {{- with printf "stalewatch_verdict_seconds_total{%s, verdict='stale'} > 0" $of | query | sortByLabel "pod" }}{{ with first . }}
            Run: {{ if .Labels.pod }}kubectl -n {{ .Labels.namespace }} port-forward {{ .Labels.pod }} 9976{{ reReplaceAll ".*:9976$|^[^:]*$|.*(:[0-9]+)$" "$1" .Labels.instance }}, and open http://localhost:9976{{ else }}stalewatch check --url {{ .Labels.instance }}{{ end }}{{ end }}{{ end }}
          runbook_url: https://github.com/stalewatch/stalewatch/blob/main/docs/runbooks/StalewatchBudgetBurnSlow.md
