{{- define "stalewatch.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough for a suffix, and for the revision hash that a StatefulSet adds. */}}
{{- define "stalewatch.fullname" -}}
{{- $name := include "stalewatch.name" . }}
{{- $full := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- $full = .Values.fullnameOverride | default $full | replace "." "-" }}
{{- if regexMatch "^[0-9]" $full }}{{ $full = printf "sw-%s" $full }}{{ end }}
{{- if gt (len $full) 40 }}{{ $full = printf "%s-%s" (trunc 33 $full) (sha256sum $full | trunc 6) }}{{ end }}
{{- $full }}
{{- end }}

{{/* For objects outside the release's namespace, which two releases of one name would share. */}}
{{- define "stalewatch.globalname" -}}
{{ include "stalewatch.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "stalewatch.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "stalewatch.selector" -}}
{{- $root := index . 0 -}}
app.kubernetes.io/name: {{ include "stalewatch.name" $root | quote }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
stalewatch.io/component: {{ index . 1 }}
{{- end }}

{{/* Takes (list $ component) and optionally more labels, which cannot replace those of the selector. */}}
{{- define "stalewatch.labels" -}}
{{- $root := index . 0 }}
{{- $labels := dict
  "app.kubernetes.io/component" (index . 1)
  "app.kubernetes.io/managed-by" $root.Release.Service
  "app.kubernetes.io/version" ($root.Chart.AppVersion | replace "+" "_")
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_") }}
{{- range $more := concat (list $root.Values.commonLabels) (slice . 2) (list (include "stalewatch.selector" . | fromYaml)) }}
{{- range $key, $value := $more }}{{ $_ := set $labels $key (toString $value) }}{{ end }}
{{- end }}
{{- toYaml $labels }}
{{- end }}

{{/* The metadata of a component's namespaced objects. Takes what stalewatch.labels does. */}}
{{- define "stalewatch.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "stalewatch.fullname" $root }}-{{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "stalewatch.labels" . | nindent 4 }}
{{- end }}

{{/* The same in any namespace. Takes (list $ component labels namespace). */}}
{{- define "stalewatch.metadataIn" -}}
{{- $root := index . 0 }}
{{- $namespace := index . 3 -}}
metadata:
  name: {{ include (ternary "stalewatch.fullname" "stalewatch.globalname" (eq $namespace $root.Release.Namespace)) $root }}-{{ index . 1 }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "stalewatch.labels" (slice . 0 3) | nindent 4 }}
{{- end }}

{{/* The namespaces that get objects of their own, as a JSON list. */}}
{{- define "stalewatch.sidecarNamespaces" -}}
{{- if not .Values.podMonitor.namespaces }}{{ fail "perNamespace: list the controllers' namespaces in podMonitor.namespaces" }}{{ end }}
{{- .Values.podMonitor.namespaces | uniq | toJson }}
{{- end }}

{{/* Not empty if a Prometheus Operator object is wanted. Takes (list $ values kind). */}}
{{- define "stalewatch.wanted" -}}
{{- $enabled := toString (index . 1).enabled }}
{{- $served := (index . 0).Capabilities.APIVersions.Has (printf "monitoring.coreos.com/v1/%s" (index . 2)) }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") $served) }}true{{ end }}
{{- end }}

{{/* Is not empty if a component is installed. Takes (list $ component). */}}
{{- define "stalewatch.installed" -}}
{{- $values := index (index . 0).Values (index . 1) }}
{{- if or $values.enabled $values.all }}true{{ end }}
{{- end }}
