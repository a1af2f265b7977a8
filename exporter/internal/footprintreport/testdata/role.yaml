# A draft of the rights of shop. Review it: stalewatch has applied nothing.
# Verb-resource pairs: 12 (with 1 wildcard) before, 10 in this draft.
# Watched for 26h0m, between 2026-03-01 08:00 and 2026-03-02 10:00 UTC. It made 60 requests.
# Not seen to happen: a deletion, a failover. Rights for rare work, such as a rotation or a restore, stay unseen until it happens.
# A wildcard can hide rights that never show as a request, such as one that an admission webhook asks about.
# Not covered: init containers, other containers and other pods that share the account, and its Roles in namespaces where it made no request.
# It looks for work in all namespaces, so rights used in a few stay cluster-wide. --narrow confines them.
#
# Refused now, and not added:
#   nodes: list
#
# Dropped, since they were not seen in use:
#   deployments.apps: create, patch (high risk)
#   *.example.com: * (high risk)
#   secrets: delete
#   deployments.apps: delete
#
# To switch, apply this file first. Unless it replaces an earlier draft, that takes no right away.
# Its bindings are not named here, because the cluster was not read: --offline was given.
# Draft again with a kubeconfig that may list bindings and pods, to get the command for each. To go on by hand:
#   Check that no other workload runs as system:serviceaccount:ops:shop, and that the pod's other containers need no right.
#   Take that account out of the subjects of its old ClusterRoleBindings. Delete no binding and no role: others may be in them.
#   Do the same for its RoleBindings in these namespaces, and in no other: ops.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ops-shop-trimmed"
rules:
# get: this right never shows as a request, so nothing tells whether it is used
- nonResourceURLs: ["/metrics"]
  verbs: ["get"]
# get: the stalewatch sidecar needs it
# list: an informer lists when its watch cannot stream
# watch: requested 12 times, cluster-wide
- apiGroups: [""]
  resources: ["secrets"]
  verbs: ["get", "list", "watch"]
# list: an informer lists when its watch cannot stream
# watch: requested 12 times, cluster-wide
- apiGroups: ["example.com"]
  resources: ["widgets"]
  verbs: ["list", "watch"]
# update: requested 12 times, in eu
- apiGroups: ["example.com"]
  resources: ["widgets/status"]
  verbs: ["update"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "ops-shop-trimmed"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "ops-shop-trimmed"
subjects:
- kind: ServiceAccount
  namespace: "ops"
  name: "shop"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "ops-shop-trimmed"
  namespace: "ops"
rules:
# create: leader election reads, creates and renews its Lease
- apiGroups: ["coordination.k8s.io"]
  resources: ["leases"]
  verbs: ["create"]
# get: leader election reads, creates and renews its Lease
# update: requested 12 times, in ops
- apiGroups: ["coordination.k8s.io"]
  resources: ["leases"]
  resourceNames: ["shop"]
  verbs: ["get", "update"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "ops-shop-trimmed"
  namespace: "ops"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "ops-shop-trimmed"
subjects:
- kind: ServiceAccount
  namespace: "ops"
  name: "shop"
