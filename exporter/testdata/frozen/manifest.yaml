apiVersion: apps/v1
kind: Deployment
metadata: {name: widgets, namespace: shop}
spec:
  selector:
    matchLabels: {app: widgets}
  template:
    metadata:
      labels: {app: widgets, stalewatch.io/inject: "true"}
      annotations:
        stalewatch.io/subject: "widgets"
        stalewatch.io/container: "manager"
        stalewatch.io/port: "9980"
        stalewatch.io/native-sidecar: "true"
        stalewatch.io/cpu-request: "20m"
        stalewatch.io/cpu-limit: "300m"
        stalewatch.io/memory-request: "64Mi"
        stalewatch.io/memory-limit: "256Mi"
        stalewatch.io/profile: "kro"
        stalewatch.io/resources: "widgets.example.com,secrets"
        stalewatch.io/namespaces: "shop"
        stalewatch.io/selector: "app=widgets"
        stalewatch.io/field-selector: "metadata.name!=x"
        stalewatch.io/grace-period: "2s"
        stalewatch.io/max-staleness: "30s"
        stalewatch.io/max-reconcile-lag: "10m"
        stalewatch.io/field-manager: "widgets"
        stalewatch.io/metrics-url: "https://127.0.0.1:8443/metrics"
        stalewatch.io/lease: "shop/widgets"
        stalewatch.io/tap: "true"
        stalewatch.io/tap-heal-after: "2m"
        stalewatch.io/tap-relist-resumed: "true"
        stalewatch.io/tap-plain-lists: "read"
        stalewatch.io/tap-bare-watches: "keep"
        stalewatch.io/stops-informers: "true"
        stalewatch.io/hook: "true"
        stalewatch.io/hook-out-of-scope: "deployments.apps"
        stalewatch.io/evidence-object-names: "true"
        stalewatch.io/audit-interval: "1m"
        stalewatch.io/max-scopes: "50"
        stalewatch.io/max-discovered: "10"
        stalewatch.io/churn-window: "10m"
        stalewatch.io/feature-gates: "Fights=false"
        stalewatch.io/canary: "true"
        stalewatch.io/canary-interval: "1m"
        stalewatch.io/canary-resource: "secrets"
        stalewatch.io/canary-labels: "app=widgets"
        stalewatch.io/events: "true"
        stalewatch.io/cluster: "prod"
        stalewatch.io/log-level: "debug"
        stalewatch.io/log-format: "json"
    spec:
      initContainers: [] # none
      containers:
        - name: manager
          image: widgets:1
          env:
            - {name: KUBERNETES_SERVICE_HOST, value: 10.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT_HTTPS, value: "6443"}
