commonLabels: {team: platform}
clusterName: prod-1
image: {repository: example.com/stalewatch, tag: 7}
imagePullSecrets: [{name: pull}]
injector:
  defaults: {tap: true, max-staleness: 2m}
  namespaceSelector: {matchLabels: {watched: "true"}}
  certificate: {certManager: {enabled: true}}
  resources: {limits: {memory: 200M}}
  podAnnotations: {example.com/scrape: true}
  podLabels: {tier: monitoring}
  priorityClassName: high
  nodeSelector: {pool: system}
  tolerations: [{operator: Exists}]
standalone:
  enabled: true
  shards: 3
  events: true
  defaults: {maxStaleness: 2m}
  subjects:
    - {name: flux, profile: flux}
    - name: widgets
      resources: [widgets.example.com]
      canary: {enabled: true, namespace: shop}
  rbac:
    extraRules: [{nonResourceURLs: [/metrics], verbs: [get]}]
  extraVolumes: [{name: pins, configMap: {name: pins}}]
  extraVolumeMounts: [{name: pins, mountPath: /pins}]
sidecarRights:
  - {serviceAccount: widgets, namespace: shop, definitions: true, canary: true, events: true}
podMonitor: {enabled: true, namespaces: [shop], labels: {release: stack}}
serviceMonitor: {enabled: true, metricRelabelings: [{action: drop, sourceLabels: [__name__], regex: go_.*}]}
prometheusRule: {enabled: true, alertLabels: {team: platform}, disabled: [StalewatchVerdictUnknown], objective: 0.99}
dashboards: {enabled: true, namespace: grafana, annotations: {grafana_folder: stalewatch}}
networkPolicy:
  enabled: true
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
