# Pods whose own settings injection has to change, and undo has to restore.
apiVersion: apps/v1
kind: Deployment
metadata: {name: proxied}
spec:
  template:
    metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: "cache,tmp"
    spec:
      resources:
        requests: {cpu: 1, memory: 1Gi}
        limits:
          cpu: 1
          memory: '1Gi'
      containers:
      - name: a
        env:
        - {name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}
        - name: NO_PROXY
          value: 10.96.0.1,.svc # the cluster
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: from-a-map}
spec:
  template:
    metadata:
      annotations: {}
      labels: {app: a}
    spec:
      containers:
      - name: a
        envFrom:
        - configMapRef: {name: settings}
        env:
        - name: no_proxy
          valueFrom:
            configMapKeyRef: {name: proxy, key: exceptions}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: null-annotations}
spec:
  template:
    metadata:
      labels:
        app: a
      annotations:
    spec:
      containers:
      - name: a
        env:
        - name: NO_PROXY
          value: >-
            10.96.0.1,.svc
        - name: no_proxy
          value: |
            10.96.0.1,
            .svc
---
apiVersion: batch/v1
kind: Job
metadata: {name: empty-metadata}
spec:
  template:
    metadata: {}
    spec:
      containers:
      - name: a
---
apiVersion: batch/v1
kind: Job
metadata: {name: null-timestamp}
spec:
  template:
    metadata:
      creationTimestamp: null
    spec:
      containers:
      - name: a
---
apiVersion: v1
kind: Pod
metadata:
  name: annotated
  annotations: {note: kept}
spec:
  containers:
  - name: a
---
apiVersion: v1
kind: Pod
metadata:
  name: nothing-listed
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: ""
spec:
  containers:
  - name: a
