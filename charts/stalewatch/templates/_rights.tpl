{{/*
Renders a role and its binding for each place in "rules", a dict from a namespace, or "" for the
whole cluster, to a list of rules. Takes a dict of root, component, name, account, namespace, rules.
*/}}
{{- define "stalewatch.roles" -}}
{{- range $namespace, $rules := .rules }}
{{- if $rules }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" $.name "labels" (include "stalewatch.labels" (list $.root $.component) | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- uniq $rules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $.name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $.account }}
    namespace: {{ quote $.namespace }}
{{- end }}
{{- end }}
{{- end }}

{{/* Adds a rule to such a dict. Takes (list rules namespace group resource verbs) and optionally a name. */}}
{{- define "stalewatch.grant" -}}
{{- $rules := index . 0 }}
{{- $namespace := index . 1 | toString }}
{{- $rule := dict "apiGroups" (list (index . 2)) "resources" (list (index . 3)) "verbs" (splitList " " (index . 4)) }}
{{- with slice . 5 }}{{ $_ := set $rule "resourceNames" . }}{{ end }}
{{- $_ := set $rules $namespace (append (get $rules $namespace | default list) $rule) }}
{{- end }}

{{/*
Spells a resource as "plural.group", with nothing after the dot for the core group. A chart cannot ask
the cluster what a kind or a short name means, and a wrong guess would be a right that is missing.
Takes (list known-resources spelling).
*/}}
{{- define "stalewatch.resource" -}}
{{- $known := index . 0 }}
{{- $spelling := index . 1 | toString | trim }}
{{- $parts := splitList "/" $spelling }}
{{- $name := $spelling }}
{{- if gt (len $parts) 1 }}
  {{- $name = printf "%s.%s" (last $parts) (regexReplaceAll "^(v[0-9]+[a-z0-9]*|core)$" (first $parts) "") }}
{{- end }}
{{- $literal := regexMatch "^[a-z][a-z0-9-]*\\.v[0-9]+[a-z0-9]*\\.[a-z0-9.-]*$" $name }}
{{- $name = regexReplaceAll "^([^.]+)\\.v[0-9]+[a-z0-9]*(\\.|$)" $name "${1}." | lower }}
{{- $plural := splitList "." $name | first }}
{{- $group := trimPrefix $plural $name | trimPrefix "." }}
{{- $found := "" }}
{{- range $candidate, $about := $known.builtIn }}
  {{- $own := splitList "." $candidate | first }}
  {{- $ownGroup := trimPrefix $own $candidate | trimPrefix "." }}
  {{- if and (has $plural (append $about $own)) (or (not (contains "." $name)) (eq $group $ownGroup) (hasPrefix (printf "%s." $group) $ownGroup)) }}
    {{- $found = $candidate }}
  {{- end }}
{{- end }}
{{- if $found }}{{ $found }}
{{- else if or $literal (and (regexMatch "^[a-z][a-z0-9-]*s\\.[a-z0-9.-]+$" $name) (eq $spelling (lower $spelling))) }}{{ $name }}
{{- else }}
{{- fail (printf "standalone: the rights for the resource %q cannot be derived: write it as plural.group or plural.version.group, such as widgets.example.com" $spelling) }}
{{- end }}
{{- end }}

{{/* Fills the dict "rules" with what one subject needs. Takes a dict of root, rules, subject. */}}
{{- define "stalewatch.subjectRights" -}}
{{- $known := .root.Files.Get "resources.yaml" | fromYaml }}
{{- $standalone := .root.Values.standalone }}
{{- $subject := .subject }}
{{- $home := .root.Release.Namespace }}

{{- $profile := dict }}
{{- with $subject.profile }}
  {{- $profile = get ($.root.Files.Get "profiles.json" | fromJson) (lower .) | default dict }}
  {{- range $standalone.profiles }}{{ if eq (lower .name) (lower $subject.profile) }}{{ $profile = . }}{{ end }}{{ end }}
  {{- if not $profile }}{{ fail (printf "standalone: the subject %q has the unknown profile %q" $subject.name .) }}{{ end }}
{{- end }}
{{- $resources := $subject.resources | default $profile.resources }}
{{- if not (or $resources $standalone.all) }}{{ fail (printf "standalone: the subject %q needs a profile or resources" $subject.name) }}{{ end }}

{{- $inProfile := dict }}
{{- range $profile.resources }}
  {{- if kindIs "map" . }}{{ $_ := set $inProfile (include "stalewatch.resource" (list $known .name)) . }}{{ end }}
{{- end }}
{{- range $resources }}
  {{- $entry := ternary . (dict "name" .) (kindIs "map" .) }}
  {{- $name := include "stalewatch.resource" (list $known $entry.name) }}
  {{- $plural := splitList "." $name | first }}
  {{- $group := trimPrefix $plural $name | trimPrefix "." }}
  {{- /* The config file's order of precedence, weakest first. */}}
  {{- $namespaces := list }}
  {{- range list $profile (get $inProfile $name | default dict) $standalone.defaults $subject (ternary $entry dict (not (empty $subject.resources))) }}
    {{- if and . (hasKey . "namespaces") }}{{ $namespaces = .namespaces }}{{ end }}
  {{- end }}
  {{- if or (not $namespaces) (has $name $known.clusterScoped) }}{{ $namespaces = list "" }}{{ end }}
  {{- range $namespaces }}{{ include "stalewatch.grant" (list $.rules . $group $plural "get list watch") }}{{ end }}
  {{- if and (contains "." $group) (not (hasKey $known.builtIn $name)) }}
    {{- include "stalewatch.grant" (list $.rules "" "apiextensions.k8s.io" "customresourcedefinitions" "get list watch" $name) }}
  {{- end }}
{{- end }}

{{- $own := $subject.lease | default dict }}
{{- $inherited := $profile.lease | default dict }}
{{- $lease := ternary (pick $own "name" "namespace") (merge (pick $own "namespace") $inherited) (not (empty $own.name)) }}
{{- if and $lease.name (dig "enabled" (dig "enabled" true $inherited) $own) }}
  {{- if or $lease.namespace $own.name $own.identity }}
    {{- include "stalewatch.grant" (list .rules ($lease.namespace | default $home) "coordination.k8s.io" "leases" "get" $lease.name) }}
  {{- else }}
    {{- /* A profile's Lease is looked for by its name in all namespaces. */}}
    {{- include "stalewatch.grant" (list .rules "" "coordination.k8s.io" "leases" "get list" $lease.name) }}
  {{- end }}
{{- end }}

{{- $own = $subject.workload | default dict }}
{{- $inherited = $profile.workload | default dict }}
{{- $workload := ternary $own (merge (pick $own "kind" "namespace") $inherited) (not (empty $own.name)) }}
{{- if and $workload.name (dig "enabled" (dig "enabled" true $inherited) $own) }}
  {{- $plural := printf "%ss" ($workload.kind | default "Deployment" | lower) }}
  {{- if or $workload.namespace $own.name }}
    {{- include "stalewatch.grant" (list .rules ($workload.namespace | default $home) "apps" $plural "get" $workload.name) }}
  {{- else }}
    {{- include "stalewatch.grant" (list .rules "" "apps" $plural "get list" $workload.name) }}
  {{- end }}
{{- end }}
{{- with $subject.definitions }}
  {{- if .podSelector }}{{ include "stalewatch.grant" (list $.rules (.podNamespace | default $home) "" "pods" "list") }}{{ end }}
{{- end }}
{{- if dig "canary" "enabled" false $subject }}
  {{- if not $subject.canary.namespace }}{{ fail (printf "standalone: the canary of %q needs a namespace, in which it gets the right to write" $subject.name) }}{{ end }}
  {{- include "stalewatch.canaryRights" (list .root .rules $subject.canary.namespace $subject.canary.resource) }}
{{- end }}
{{- end }}

{{/* Adds what it takes to find controllers, and to judge those with a built-in profile. Takes (list $ rules). */}}
{{- define "stalewatch.discoveryRights" -}}
{{- $root := index . 0 }}
{{- $rules := index . 1 }}
{{- range list "deployments" "statefulsets" "daemonsets" }}{{ include "stalewatch.grant" (list $rules "" "apps" . "get list watch") }}{{ end }}
{{- range list "roles" "rolebindings" "clusterroles" "clusterrolebindings" }}
  {{- include "stalewatch.grant" (list $rules "" "rbac.authorization.k8s.io" . "list") }}
{{- end }}
{{- include "stalewatch.grant" (list $rules "" "" "namespaces" "list") }}
{{- if $root.Values.standalone.rbac.getPods }}{{ include "stalewatch.grant" (list $rules "" "" "pods" "get") }}{{ end }}
{{- include "stalewatch.grant" (list $rules "" "coordination.k8s.io" "leases" "get list") }}
{{- include "stalewatch.grant" (list $rules "" "apiextensions.k8s.io" "customresourcedefinitions" "get list watch") }}
{{- range $root.Files.Get "profiles.json" | fromJson }}
  {{- range .resources }}
    {{- $name := . }}
    {{- if kindIs "map" . }}{{ $name = .name }}{{ end }}
    {{- $plural := splitList "." $name | first }}
    {{- include "stalewatch.grant" (list $rules "" (trimPrefix $plural $name | trimPrefix ".") $plural "get list watch") }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ rules namespace resource). */}}
{{- define "stalewatch.canaryRights" -}}
{{- $name := include "stalewatch.resource" (list ((index . 0).Files.Get "resources.yaml" | fromYaml) (index . 3 | default "configmaps")) }}
{{- $plural := splitList "." $name | first }}
{{- include "stalewatch.grant" (list (index . 1) (index . 2) (trimPrefix $plural $name | trimPrefix ".") $plural "get list watch create patch delete") }}
{{- end }}
