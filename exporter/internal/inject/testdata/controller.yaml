# The widget controller, as its chart renders it.
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  note: |
    # not a comment
    kind: Deployment

--- # the controller
apiVersion: apps/v1
kind: Deployment
metadata:
  name:   'widgets'   # spaced by hand
  namespace: widgets-system
spec:
  selector:
    matchLabels: &labels
      app: widgets
  template:
    metadata:
      labels: *labels
      annotations:
        stalewatch.io/tap: "true"
        stalewatch.io/hook: "true"
        stalewatch.io/resources: widgets.example.com, secrets
    spec:
      automountServiceAccountToken: false
      initContainers: [] # none yet
      containers:
        - name: proxy
          image: proxy:1
          ports: [{containerPort: 9976}]

        - name: manager # größer
          image: "widgets:1"
          env:
            - name: "KUBERNETES_SERVICE_HOST"
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            # - name: DEBUG
          volumeMounts:
            - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              name: account
          args:
            - |
              # part of the script
              run

      # Its own token.
      volumes:
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
# The end.
