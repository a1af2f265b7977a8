apiVersion: apps/v1
kind: Deployment
metadata: {name: a-own-token, namespace: shop}
spec:
  template:
    metadata:
      annotations: {stalewatch.io/tap: "true", stalewatch.io/hook: "true"}
    spec:
      initContainers: [{name: migrate, image: migrate}]
      containers:
        - {name: proxy, image: proxy}
        - name: manager
          image: widgets
          env:
            - {name: KUBERNETES_SERVICE_HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: DEBUG, value: "1"}
          volumeMounts:
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, subPath: account}
      volumes: [{name: account, secret: {secretName: token}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: b-trailing-slash, namespace: shop}
spec:
  template:
    metadata:
      annotations: {stalewatch.io/tap: "true"}
    spec:
      containers:
        - name: manager
          image: widgets
          volumeMounts: [{name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount/}]
      volumes: [{name: account, secret: {secretName: token}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: c-plain, namespace: shop}
spec:
  template:
    metadata:
      annotations: {stalewatch.io/native-sidecar: "false"}
    spec:
      containers: [{name: first, image: first}, {name: second, image: second}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: d-proxied, namespace: shop}
spec:
  template:
    metadata:
      annotations:
        stalewatch.io/tap: "true"
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: cache
    spec:
      resources: {requests: {cpu: 100m, memory: 1Gi}, limits: {memory: 1Gi}}
      containers:
        - name: manager
          image: widgets
          env:
            - {name: CLUSTER, value: 10.96.0.1}
            - {name: NO_PROXY, value: $(CLUSTER)}
            - {name: no_proxy, valueFrom: {configMapKeyRef: {name: proxy, key: exceptions}}}
