{{- range $component := list "injector" "standalone" }}
{{- if and $.Values.networkPolicy.enabled (include "stalewatch.installed" (list $ $component)) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "stalewatch.metadata" (list $ $component) }}
spec:
  podSelector:
    matchLabels: {{- include "stalewatch.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9976, protocol: TCP}]
      {{- with $.Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if eq $component "injector" }}
    - ports: [{port: {{ $.Values.injector.port }}, protocol: TCP}]
      {{- with $.Values.networkPolicy.webhookFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
