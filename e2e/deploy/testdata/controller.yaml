# A controller as its own chart would ship it: it knows nothing of stalewatch.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Name }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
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
      hostNetwork: {{ .HostNetwork }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: localhost/stalewatch-samples:test
          imagePullPolicy: Never
          command: [/{{ .Program }}, "--listen=:{{ .Port }}", --resource=configmaps.v1., --namespace={{ .Namespace }}]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          readinessProbe:
            httpGet: {path: /readyz, port: {{ .Port }}}
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 10
          {{- if .Liveness }}
          livenessProbe:
            httpGet: {path: /freshz, port: 9976}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 5
          {{- end }}
          {{- if .ServerPort }}
          env:
            - {name: KUBERNETES_SERVICE_HOST, value: {{ .ServerHost }}}
            - {name: KUBERNETES_SERVICE_PORT, value: "{{ .ServerPort }}"}
          {{- end }}
      {{- if .OwnToken }}
          volumeMounts:
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      automountServiceAccountToken: false
      volumes:
        - name: account
          projected:
            sources:
              - secret: {name: token}
              - configMap: {name: kube-root-ca.crt}
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
      {{- end }}
