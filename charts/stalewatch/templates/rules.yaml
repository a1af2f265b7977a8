{{- if include "stalewatch.wanted" (list . .Values.prometheusRule "PrometheusRule") }}
{{- $values := .Values.prometheusRule }}
{{- $groups := list }}
{{- $unmatched := $values.disabled | default list }}
{{- $alertLabels := merge (dict) ($values.alertLabels | default dict) }}
{{- with .Values.clusterName }}{{ $alertLabels = merge $alertLabels (dict "cluster" .) }}{{ end }}
{{- range $path, $_ := .Files.Glob "files/rules/*.yaml" }}
  {{- range $group := ($.Files.Get $path | fromYaml).groups }}
    {{- $rules := list }}
    {{- range $rule := $group.rules }}
      {{- if eq ($rule.record | default "") "stalewatch:freshness_objective:ratio" }}
        {{- $_ := set $rule "expr" (printf "vector(%v)" $values.objective) }}
      {{- end }}
      {{- if hasKey $alertLabels "cluster" }}
        {{- /* An alert that looks at its own past has this label even where the series that it reads do not. */}}
        {{- $_ := set $rule "expr" (replace "on (cluster, namespace, subject) ALERTS" "on (namespace, subject) ALERTS" $rule.expr) }}
      {{- end }}
      {{- if $rule.alert }}
        {{- $_ := set $rule "labels" (merge (dict) $alertLabels ($rule.labels | default dict)) }}
        {{- with $values.runbookURL }}
          {{- $_ := set $rule.annotations "runbook_url" (printf "%s/%s.md" (trimSuffix "/" .) $rule.alert) }}
        {{- end }}
      {{- end }}
      {{- if has $rule.alert ($values.disabled | default list) }}
        {{- $unmatched = without $unmatched $rule.alert }}
      {{- else }}
        {{- $rules = append $rules $rule }}
      {{- end }}
    {{- end }}
    {{- if $rules }}{{ $groups = append $groups (set $group "rules" $rules) }}{{ end }}
  {{- end }}
{{- end }}
{{- if $unmatched }}{{ fail (printf "prometheusRule.disabled: there is no alert %q" (first $unmatched)) }}{{ end }}
{{- $homes := list .Release.Namespace }}
{{- if $values.perNamespace }}{{ $homes = concat $homes (include "stalewatch.sidecarNamespaces" . | fromJsonArray) | uniq }}{{ end }}
{{- range $namespace := $homes }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "stalewatch.metadataIn" (list $ "rules" $values.labels $namespace) }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}
