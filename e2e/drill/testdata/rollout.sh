#!/bin/sh
# Makes a Deployment, scales it up, gives it a new image, and scales it down. There is no kubelet, so no Pod
# becomes ready, and only the Recreate strategy gets through a rollout.
set -e
await() { kubectl wait deployment/web --for="jsonpath={.status.observedGeneration}=$1" && kubectl wait deployment/web --for="jsonpath={.status.updatedReplicas}=$2"; }

kubectl create --validate=false -f - <<END
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  strategy: {type: Recreate}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:1"}]}
END
await 1 2
kubectl scale deployment/web --replicas=3
await 2 3
kubectl set image deployment/web web=web:2
await 3 3
kubectl scale deployment/web --replicas=1
await 4 1
