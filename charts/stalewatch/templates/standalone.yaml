{{- if include "stalewatch.installed" (list . "standalone") }}
{{- $component := list . "standalone" }}
{{- $name := printf "%s-standalone" (include "stalewatch.fullname" .) }}
{{- $values := .Values.standalone }}
{{- $sharded := gt (int $values.shards) 1 }}
{{- if not (or $values.subjects $values.all) }}{{ fail "standalone.subjects is empty: name a controller to watch, or set standalone.all" }}{{ end }}
{{- if and $values.all $sharded }}{{ fail "standalone.all cannot be sharded: set standalone.shards to 1" }}{{ end }}
# It is reloaded on change. A restart would forget what has been proven.
apiVersion: v1
kind: ConfigMap
{{ include "stalewatch.metadata" $component }}
data:
  config.yaml: |
    version: 1
    {{- range $key := list "defaults" "profiles" "subjects" }}
    {{- with index $values $key }}{{ dict $key . | toYaml | nindent 4 }}{{ end }}
    {{- end }}
---
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $sharded }}
{{ include "stalewatch.metadata" $component }}
spec:
  replicas: {{ $values.shards }}
  {{- if $sharded }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels: {{- include "stalewatch.selector" $component | nindent 6 }}
  template:
    {{- include "stalewatch.pod" $component | nindent 4 }}
      containers:
        - {{ include "stalewatch.container" $component | indent 10 | trim }}
          args:
            - run
            - --log.level={{ .Values.log.level }}
            - --log.format={{ .Values.log.format }}
            - --config.file=/etc/stalewatch/config/config.yaml
            {{- if $values.all }}
            - --all
            - --all.interval={{ $values.interval }}
            - {{ printf "--team-label=%s" $values.teamLabel | quote }}
            {{- range $values.ignore }}
            - {{ printf "--ignore=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- if $sharded }}
            - --shard.pod-name=$(POD_NAME)
            - --shard.total={{ $values.shards }}
            {{- end }}
            {{- with .Values.clusterName }}
            - {{ printf "--evidence.cluster=%s" . | quote }}
            {{- end }}
            {{- if $values.events }}
            - --events.enabled
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9976}
          volumeMounts:
            - {name: config, mountPath: /etc/stalewatch/config, readOnly: true}
            {{- with $values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- with $values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: v1
kind: Service
{{ include "stalewatch.metadata" $component }}
spec:
  # Each shard has series of its own, so each is scraped by its address.
  clusterIP: None
  selector: {{- include "stalewatch.selector" $component | nindent 4 }}
  ports:
    - {name: metrics, port: 9976, targetPort: metrics}
---
apiVersion: v1
kind: ServiceAccount
{{ include "stalewatch.metadata" $component }}
{{- if $values.rbac.create }}
{{- $rules := dict "" ($values.rbac.extraRules | default list) }}
{{- range $values.subjects }}{{ include "stalewatch.subjectRights" (dict "root" $ "rules" $rules "subject" .) }}{{ end }}
{{- if $values.all }}{{ include "stalewatch.discoveryRights" (list . $rules) }}{{ end }}
{{- if $values.events }}{{ include "stalewatch.grant" (list $rules .Release.Namespace "" "events" "create") }}{{ end }}
{{ include "stalewatch.roles" (dict "root" . "component" "standalone" "name" (printf "%s-standalone" (include "stalewatch.globalname" .)) "account" $name "namespace" .Release.Namespace "rules" $rules) }}
{{- if and $values.all $values.rbac.aggregateView }}
{{- $viewer := printf "%s-standalone-view" (include "stalewatch.globalname" .) }}
---
# Kubernetes fills in the rules, from what operators add to the role "view". Its own part of that role,
# with ConfigMaps, pods and their logs, is left out.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $viewer }}
  labels: {{- include "stalewatch.labels" $component | fromYaml | toYaml | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        rbac.authorization.k8s.io/aggregate-to-view: "true"
      matchExpressions:
        - {key: kubernetes.io/bootstrapping, operator: DoesNotExist}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $viewer }}
  labels: {{- include "stalewatch.labels" $component | fromYaml | toYaml | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $viewer }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
{{- end }}
{{- end }}
