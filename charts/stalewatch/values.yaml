nameOverride: ""
fullnameOverride: ""
# Labels for every object.
commonLabels: {}

# Build the image from the Dockerfile and push it where your nodes can pull it.
image:
  repository: stalewatch
  tag: "" # the chart's appVersion
  digest: "" # sha256:..., which wins over the tag
  pullPolicy: IfNotPresent
# For the chart's own pods. A sidecar is pulled with the secrets of the pod that it joins.
imagePullSecrets: []

# The cluster's name in the evidence log, and as the label cluster of every series and alert.
clusterName: ""
log:
  level: info
  format: logfmt

# The webhook that adds the sidecar to pods labelled stalewatch.io/inject: "true".
injector:
  enabled: true
  replicas: 2
  # Values for pods that lack an annotation, without the prefix: {max-staleness: 2m}.
  defaults: {}
  namespaceSelector: {}
  timeoutSeconds: 5
  # The firewall of a private GKE cluster lets the API server reach pods on 443 and 10250 only.
  # On EKS Fargate the kubelet has this port, so choose another there.
  port: 10250
  certificate:
    lifetime: 2160h
    certManager:
      enabled: false
      # Such as {kind: ClusterIssuer, name: internal}. If empty, the chart makes a self-signed Issuer.
      issuerRef: {}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  extraArgs: []
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {} # if empty, replicas prefer different nodes

# Watches controllers from outside, and touches none of them.
standalone:
  enabled: false
  # Find the cluster's controllers again and again, and judge them all. It turns standalone mode on, and
  # entries in subjects then refine the controllers of their names.
  all: false
  # With all: the time between two searches, the names of subjects to leave out, and the label of a
  # workload or its namespace that names a controller's team.
  interval: 5m
  ignore: []
  teamLabel: team
  # Above 1, the scopes are shared among the replicas of a StatefulSet.
  shards: 1
  # These three are the config file's. Spell resources as plural.group: the rights are derived from them.
  defaults: {}
  profiles: []
  subjects:
    - name: kube-controller-manager
      profile: kube-controller-manager
  # Write Kubernetes Events about episodes.
  events: false
  rbac:
    create: true
    # With all: also read what operators aggregate into the role "view", now or later.
    aggregateView: true
    # With all: get, but not list, pods. A leader's pod has the address of its metrics page.
    getPods: true
    # Cluster-wide rules beyond the derived ones, such as get on a controller's /metrics.
    extraRules: []
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 256Mi}
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# A sidecar has the rights of its pod's service account. Each entry adds some to one account:
#   - {serviceAccount: widgets, namespace: widgets-system, definitions: true, canary: true, events: true}
sidecarRights: []

# For the Prometheus Operator. "auto" makes the object if the cluster has its kind.
# kube-prometheus-stack picks up only objects labelled release: <its release name>.
podMonitor: # the sidecars
  enabled: auto
  labels: {}
  interval: 30s
  namespaces: [] # all
  # One monitor in each of those namespaces, for OpenShift's user-workload monitoring.
  perNamespace: false
  # Keeps the buckets that the dashboards read, where Prometheus scrapes native histograms.
  scrapeClassicHistograms: false
  relabelings: []
  metricRelabelings: []
serviceMonitor: # the injector and standalone mode
  enabled: auto
  labels: {}
  interval: 30s
  scrapeClassicHistograms: false
  relabelings: []
  metricRelabelings: []
prometheusRule:
  enabled: auto
  labels: {}
  # A copy in each of podMonitor.namespaces, for OpenShift's user-workload monitoring.
  perNamespace: false
  # Labels for every alert, to route by. They win over the alert's own, such as a subject's team.
  alertLabels: {}
  # Where your own copy of docs/runbooks is. Each alert links to <runbookURL>/<its name>.md.
  runbookURL: ""
  # Names of alerts to leave out.
  disabled: []
  # The share of time for which no view of a subject should be stale.
  objective: 0.999

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  namespace: "" # the release's
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Limits who may connect to the chart's own pods. Pods with a sidecar are never selected, because a
# first policy would cut off everything else that reaches them.
networkPolicy:
  enabled: false
  # Peers, as in a policy's "from". An empty list admits everyone to that port.
  metricsFrom: []
  webhookFrom: []
