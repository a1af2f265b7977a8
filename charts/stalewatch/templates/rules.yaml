{{- if include "stalewatch.wanted" (list . .Values.prometheusRule "PrometheusRule") }}
{{- $values := .Values.prometheusRule }}
{{- $groups := list }}
{{- $unmatched := $values.disabled | default list }}
{{- range $path, $_ := .Files.Glob "files/rules/*.yaml" }}
  {{- range $group := ($.Files.Get $path | fromYaml).groups }}
    {{- $rules := list }}
    {{- range $rule := $group.rules }}
      {{- if eq ($rule.record | default "") "stalewatch:freshness_objective:ratio" }}
        {{- $_ := set $rule "expr" (printf "vector(%v)" $values.objective) }}
      {{- end }}
      {{- if and $rule.alert $values.alertLabels }}
        {{- $_ := set $rule "labels" (merge (dict) $values.alertLabels ($rule.labels | default dict)) }}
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
