# A config file of format 1 that uses every key. Later releases must go on reading it as
# format-1.json says: add keys to it, and change nothing that is here.
version: 1

x-strict: &strict
  gracePeriod: 2s
  maxStaleness: 15s

defaults:
  featureGates: {Fights: false}
  maxReconcileLag: 10m
  auditInterval: 1m
  churnWindow: 10m
  maxDiscovered: 10
  maxScopes: 50
  memoryLimit: 256Mi

profiles:
  - name: widget-operator
    stopsInformers: true
    lease: {namespace: widgets, name: widget-operator}
    status:
      fieldManager: widget-operator
      exempt:
        - {path: spec.paused, values: [true]}
        - {annotation: example.com/skip, values: ["yes"], unless: {path: spec.force, values: [true]}}
    resources:
      - name: widgets.example.com
        shortNames: [wd]
        status:
          observedGeneration:
            - status.conditions[].observedGeneration
            - {path: status.synced, separator: "-"}

subjects:
  - name: widgets
    profile: widget-operator
    sidecar: true
    namespaces: [shop, billing]
    selector: tier in (web, api)
    resources:
      - wd
      - <<: *strict
        name: secrets
        fieldSelector: type=kubernetes.io/tls
        gracePeriod: 1s
        status: {enabled: false}
    metrics:
      url: https://127.0.0.1:8443/metrics
      tokenFile: /var/run/token
      caFile: ca.crt
      serverName: widgets.svc
    tap:
      listenAddress: 127.0.0.1:9977
      dir: /var/run/tap
      stateDir: /var/lib/tap
      serviceAccountDir: /var/run/real
      healAfter: 2m
      relistResumed: true
      plainLists: read
      bareWatches: keep
    hook: {socket: /var/run/hook.sock, outOfScope: [secrets]}
    canary:
      enabled: true
      resource: widgets.example.com
      namespace: shop
      interval: 1m
      labels: {tier: web}
      template: {spec: {size: 1}}
    lease: {enabled: true, identity: replica-a}
    definitions:
      pins: [crds]
      pollInterval: 5m
      podNamespace: widgets
      podSelector: app=widget-operator

  - name: legacy
    resources: apps/v1/Deployment
    metrics: {url: "https://legacy.shop:8443/metrics", insecureSkipVerify: true}
