{{- $inCluster := list }}
{{- with .Values.clusterName }}{{ $inCluster = list (dict "action" "replace" "targetLabel" "cluster" "replacement" .) }}{{ end }}
{{- if include "stalewatch.wanted" (list . .Values.podMonitor "PodMonitor") }}
{{- $homes := list .Release.Namespace }}
{{- if .Values.podMonitor.perNamespace }}{{ $homes = include "stalewatch.sidecarNamespaces" . | fromJsonArray }}{{ end }}
{{- range $namespace := $homes }}
{{- with $.Values.podMonitor }}
{{- $scraped := .namespaces }}
{{- if .perNamespace }}{{ $scraped = list $namespace }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "stalewatch.metadataIn" (list $ "sidecar" .labels $namespace) }}
spec:
  namespaceSelector: {{- ternary (dict "any" true) (dict "matchNames" $scraped) (empty $scraped) | toYaml | nindent 4 }}
  {{- if .scrapeClassicHistograms }}
  scrapeClassicHistograms: true
  {{- end }}
  # The port's name finds the sidecars, including those from `stalewatch inject`, which have no label.
  selector: {}
  podMetricsEndpoints:
    - port: stalewatch
      interval: {{ .interval }}
      relabelings: {{- prepend (concat $inCluster (.relabelings | default list)) (dict "action" "replace" "targetLabel" "job" "replacement" "stalewatch-sidecar") | toYaml | nindent 8 }}
      {{- with .metricRelabelings }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- range $component, $job := dict "injector" "stalewatch-webhook" "standalone" "stalewatch-standalone" }}
{{- if and (include "stalewatch.installed" (list $ $component)) (include "stalewatch.wanted" (list $ $.Values.serviceMonitor "ServiceMonitor")) }}
{{- with $.Values.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "stalewatch.metadata" (list $ $component .labels) }}
spec:
  {{- if .scrapeClassicHistograms }}
  scrapeClassicHistograms: true
  {{- end }}
  selector:
    matchLabels: {{- include "stalewatch.selector" (list $ $component) | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      relabelings: {{- prepend (concat $inCluster (.relabelings | default list)) (dict "action" "replace" "targetLabel" "job" "replacement" $job) | toYaml | nindent 8 }}
      {{- with .metricRelabelings }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
