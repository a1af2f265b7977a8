{{- if include "stalewatch.wanted" (list . .Values.podMonitor "PodMonitor") }}
{{- with .Values.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "stalewatch.metadata" (list $ "sidecar" .labels) }}
spec:
  namespaceSelector: {{- ternary (dict "any" true) (dict "matchNames" .namespaces) (empty .namespaces) | toYaml | nindent 4 }}
  # The port's name finds the sidecars, including those from `stalewatch inject`, which have no label.
  selector: {}
  podMetricsEndpoints:
    - port: stalewatch
      interval: {{ .interval }}
      relabelings: {{- prepend (.relabelings | default list) (dict "action" "replace" "targetLabel" "job" "replacement" "stalewatch-sidecar") | toYaml | nindent 8 }}
      {{- with .metricRelabelings }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
{{- range $component, $job := dict "injector" "stalewatch-webhook" "standalone" "stalewatch-standalone" }}
{{- if and (index $.Values $component).enabled (include "stalewatch.wanted" (list $ $.Values.serviceMonitor "ServiceMonitor")) }}
{{- with $.Values.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "stalewatch.metadata" (list $ $component .labels) }}
spec:
  selector:
    matchLabels: {{- include "stalewatch.selector" (list $ $component) | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      relabelings: {{- prepend (.relabelings | default list) (dict "action" "replace" "targetLabel" "job" "replacement" $job) | toYaml | nindent 8 }}
      {{- with .metricRelabelings }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
