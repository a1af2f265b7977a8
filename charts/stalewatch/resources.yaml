# What the templates know of resources, to derive rights without a cluster.

# Built-in resources, with their other names.
builtIn:
  configmaps.: [configmap, cm]
  endpoints.: [ep]
  events.: [event, ev]
  limitranges.: [limitrange, limits]
  namespaces.: [namespace, ns]
  nodes.: [node, "no"]
  persistentvolumeclaims.: [persistentvolumeclaim, pvc]
  persistentvolumes.: [persistentvolume, pv]
  pods.: [pod, po]
  podtemplates.: [podtemplate]
  replicationcontrollers.: [replicationcontroller, rc]
  resourcequotas.: [resourcequota, quota]
  secrets.: [secret]
  serviceaccounts.: [serviceaccount, sa]
  services.: [service, svc]
  daemonsets.apps: [daemonset, ds]
  deployments.apps: [deployment, deploy]
  replicasets.apps: [replicaset, rs]
  statefulsets.apps: [statefulset, sts]
  horizontalpodautoscalers.autoscaling: [horizontalpodautoscaler, hpa]
  cronjobs.batch: [cronjob, cj]
  jobs.batch: [job]
  poddisruptionbudgets.policy: [poddisruptionbudget, pdb]
  customresourcedefinitions.apiextensions.k8s.io: [customresourcedefinition, crd, crds]
  leases.coordination.k8s.io: [lease]
  endpointslices.discovery.k8s.io: [endpointslice]
  ingressclasses.networking.k8s.io: [ingressclass]
  ingresses.networking.k8s.io: [ingress, ing]
  networkpolicies.networking.k8s.io: [networkpolicy, netpol]
  clusterrolebindings.rbac.authorization.k8s.io: [clusterrolebinding]
  clusterroles.rbac.authorization.k8s.io: [clusterrole]
  rolebindings.rbac.authorization.k8s.io: [rolebinding]
  roles.rbac.authorization.k8s.io: [role]
  storageclasses.storage.k8s.io: [storageclass, sc]

# These need a cluster-wide right even if their subject is limited to some namespaces. Give any other
# such resource `namespaces: []`.
clusterScoped:
  - namespaces.
  - nodes.
  - persistentvolumes.
  - customresourcedefinitions.apiextensions.k8s.io
  - ingressclasses.networking.k8s.io
  - clusterrolebindings.rbac.authorization.k8s.io
  - clusterroles.rbac.authorization.k8s.io
  - storageclasses.storage.k8s.io
  - clusterissuers.cert-manager.io
  - clusterexternalsecrets.external-secrets.io
  - clustersecretstores.external-secrets.io
  - resourcegraphdefinitions.kro.run
