{{/* What the pods of both components share, from a template's metadata on. Takes (list $ component). */}}
{{- define "stalewatch.pod" -}}
{{- $root := index . 0 }}
{{- $component := index . 1 }}
{{- $values := index $root.Values $component -}}
metadata:
  labels: {{- include "stalewatch.labels" (list $root $component $values.podLabels) | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations:
    {{- range $key, $value := . }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
  {{- end }}
spec:
  serviceAccountName: {{ include "stalewatch.fullname" $root }}-{{ $component }}
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  nodeSelector: {{- merge (dict) ($values.nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toYaml | nindent 4 }}
  {{- with $root.Values.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $values.priorityClassName }}
  priorityClassName: {{ quote . }}
  {{- end }}
  {{- with $values.tolerations }}
  tolerations: {{- toYaml . | nindent 4 }}
  {{- end }}
  affinity:
    {{- if $values.affinity }}
    {{- toYaml $values.affinity | nindent 4 }}
    {{- else }}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {{- include "stalewatch.selector" . | nindent 16 }}
    {{- end }}
{{- end }}

{{/* What their containers share, up to the arguments. Takes (list $ component). */}}
{{- define "stalewatch.container" -}}
{{- $root := index . 0 }}
{{- $values := index $root.Values (index . 1) -}}
name: stalewatch
image: {{ include "stalewatch.image" $root | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{- toYaml ($values.resources | default dict) | nindent 2 }}
startupProbe:
  httpGet: {path: /-/ready, port: metrics}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 300
readinessProbe:
  httpGet: {path: /-/ready, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /-/healthy, port: metrics}
  periodSeconds: 20
  timeoutSeconds: 10
env:
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
  - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
  {{- with dig "limits" "memory" "" ($values.resources | default dict) | toString }}
  - name: GOMEMLIMIT
    {{- if regexMatch "^[0-9]+[MG]i$" . }}
    {{- /* The rest is for the program's own pages and for what the Go runtime does not count. */}}
    {{- $limit := mul (regexFind "^[0-9]+" . | atoi) (ternary 1024 1 (hasSuffix "Gi" .)) }}
    value: {{ max 8 (min (div (mul $limit 9) 10) (sub $limit 24)) }}MiB
    {{- else }}
    valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
    {{- end }}
  {{- end }}
{{- end }}
