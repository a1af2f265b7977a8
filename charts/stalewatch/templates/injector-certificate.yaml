{{- if .Values.injector.enabled }}
{{- $component := list . "injector" }}
{{- $name := printf "%s-injector" (include "stalewatch.fullname" .) }}
{{- with .Values.injector.certificate }}
{{- if .certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "stalewatch.metadata" $component }}
spec:
  secretName: {{ $name }}-tls
  duration: {{ .lifetime }}
  dnsNames: [{{ $name }}.{{ $.Release.Namespace }}.svc]
  issuerRef: {{- .certManager.issuerRef | default (dict "kind" "Issuer" "name" $name) | toYaml | nindent 4 }}
{{- if not .certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "stalewatch.metadata" $component }}
spec:
  selfSigned: {}
{{- end }}
{{- else }}
# The webhook fills it in. Because it exists, the webhook needs no right to create Secrets.
apiVersion: v1
kind: Secret
{{ include "stalewatch.metadata" $component }}
type: Opaque
{{- end }}
{{- end }}
{{- end }}
