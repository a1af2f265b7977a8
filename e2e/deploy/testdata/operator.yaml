# An operator as its own chart would ship it: it elects a leader, and lets viewers read its kind.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Name }}-viewer
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [{{ .Name }}.example.com], resources: [widgets], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Name }}
rules:
  - {apiGroups: [{{ .Name }}.example.com], resources: [widgets], verbs: [get, list, watch]}
  - {apiGroups: [{{ .Name }}.example.com], resources: [widgets/status], verbs: [patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Name }}, namespace: {{ .Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Name }}
spec:
  selector:
    matchLabels: {app: {{ .Name }}}
  template:
    metadata:
      labels:
        app: {{ .Name }}
        {{- if .Labelled }}
        stalewatch.io/inject: "true"
        {{- end }}
      annotations:
        {{- range $name, $value := .Settings }}
        stalewatch.io/{{ $name }}: "{{ $value }}"
        {{- end }}
    spec:
      serviceAccountName: {{ .Name }}
      terminationGracePeriodSeconds: 2
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: localhost/stalewatch-samples:test
          imagePullPolicy: Never
          command:
            - /sample-clientgo
            - --listen=:8080
            - --resource=widgets.v1.{{ .Name }}.example.com
            - --namespace={{ .Namespace }}
            - --write-status
            - --lease={{ .Namespace }}/leader
            - --identity=$(POD_NAME)_1
          ports:
            - {name: metrics, containerPort: 8080}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: KUBERNETES_SERVICE_HOST, value: {{ .ServerHost }}}
            - {name: KUBERNETES_SERVICE_PORT, value: "{{ .ServerPort }}"}
