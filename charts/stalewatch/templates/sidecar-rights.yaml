{{- range .Values.sidecarRights }}
{{- $rules := dict }}
{{- if .definitions }}{{ include "stalewatch.grant" (list $rules "" "apiextensions.k8s.io" "customresourcedefinitions" "get list watch") }}{{ end }}
{{- if .canary }}{{ include "stalewatch.canaryRights" (list $ $rules (.canaryNamespace | default .namespace) .canaryResource) }}{{ end }}
{{- if .workload }}
{{- $namespace := .namespace }}
{{- range list "deployments" "statefulsets" "daemonsets" }}{{ include "stalewatch.grant" (list $rules $namespace "apps" . "get") }}{{ end }}
{{- end }}
{{- if .events }}{{ include "stalewatch.grant" (list $rules .namespace "" "events" "create") }}{{ end }}
{{- $name := printf "%s:%s:%s" (include "stalewatch.globalname" $) .namespace .serviceAccount }}
{{ include "stalewatch.roles" (dict "root" $ "component" "sidecar" "name" $name "account" .serviceAccount "namespace" .namespace "rules" $rules) }}
{{- end }}
