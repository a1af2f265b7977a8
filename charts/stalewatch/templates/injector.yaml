{{- if .Values.injector.enabled }}
{{- $component := list . "injector" }}
{{- $name := printf "%s-injector" (include "stalewatch.fullname" .) }}
{{- $global := printf "%s-injector" (include "stalewatch.globalname" .) }}
{{- $certManager := .Values.injector.certificate.certManager.enabled }}
{{- $defaults := dict "log-format" .Values.log.format }}
{{- with .Values.clusterName }}{{ $_ := set $defaults "cluster" . }}{{ end }}
{{- range $key, $value := .Values.injector.defaults }}{{ $_ := set $defaults $key $value }}{{ end }}
apiVersion: apps/v1
kind: Deployment
{{ include "stalewatch.metadata" $component }}
spec:
  replicas: {{ .Values.injector.replicas }}
  selector:
    matchLabels: {{- include "stalewatch.selector" $component | nindent 6 }}
  template:
    {{- include "stalewatch.pod" $component | nindent 4 }}
      containers:
        - {{ include "stalewatch.container" $component | indent 10 | trim }}
          args:
            - webhook
            - --log.level={{ .Values.log.level }}
            - --log.format={{ .Values.log.format }}
            - {{ printf "--image=%s" (include "stalewatch.image" .) | quote }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            - --webhook.listen-address=:{{ .Values.injector.port }}
            {{- if $certManager }}
            - --certificate.dir=/etc/stalewatch/tls
            {{- else }}
            - --webhook.service={{ $name }}
            - --webhook.configuration={{ $global }}
            - --certificate.secret={{ $name }}
            - --certificate.lifetime={{ .Values.injector.certificate.lifetime }}
            {{- end }}
            {{- range $key, $value := $defaults }}
            - {{ printf "--set=%s=%v" $key $value | quote }}
            {{- end }}
            {{- range .Values.injector.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.injector.port }}}
            - {name: metrics, containerPort: 9976}
      {{- if $certManager }}
          volumeMounts:
            - {name: tls, mountPath: /etc/stalewatch/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ $name }}-tls}
      {{- end }}
---
apiVersion: v1
kind: Service
{{ include "stalewatch.metadata" $component }}
spec:
  selector: {{- include "stalewatch.selector" $component | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 9976, targetPort: metrics}
{{- if gt (int .Values.injector.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "stalewatch.metadata" $component }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "stalewatch.selector" $component | nindent 6 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $global }}
  labels: {{- include "stalewatch.labels" $component | nindent 4 }}
  {{- if $certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: inject.stalewatch.io
    admissionReviewVersions: [v1]
    sideEffects: None
    # A monitor must never keep a controller from starting.
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.injector.timeoutSeconds }}
    # The caBundle is filled in at run time, so that every render is the same.
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ .Release.Namespace | quote }}
        path: /inject
        port: 443
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    objectSelector:
      matchLabels:
        stalewatch.io/inject: "true"
      matchExpressions:
        - {key: stalewatch.io/component, operator: DoesNotExist}
    {{- with .Values.injector.namespaceSelector }}
    namespaceSelector: {{- toYaml . | nindent 6 }}
    {{- end }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "stalewatch.metadata" $component }}
{{- $rules := dict }}
{{- include "stalewatch.grant" (list $rules "" "" "pods" "list") }}
{{- include "stalewatch.grant" (list $rules "" "" "limitranges" "list") }}
{{- include "stalewatch.grant" (list $rules "" "" "resourcequotas" "list") }}
{{- if not $certManager }}
{{- include "stalewatch.grant" (list $rules "" "admissionregistration.k8s.io" "mutatingwebhookconfigurations" "get patch" $global) }}
{{- include "stalewatch.grant" (list $rules .Release.Namespace "" "secrets" "get patch" $name) }}
{{- end }}
{{ include "stalewatch.roles" (dict "root" . "component" "injector" "name" $global "account" $name "namespace" .Release.Namespace "rules" $rules) }}
{{- end }}
