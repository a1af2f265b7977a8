apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {name: pod}
  spec: {containers: [{name: a, image: 'it''s, [odd]'}, ]}
- apiVersion: v1
  kind: PodTemplate
  metadata:
    name: template
  template:
    spec:
      containers:
      - name: a
        image: a
- apiVersion: apps/v1
  kind: StatefulSetList
  items:
  - metadata:
      name: stateful
    spec:
      template:
        spec:
          volumes:
          initContainers:
            []
          containers:
          - env: ~
            name: a
            image: a
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: cron}
spec:
    jobTemplate:
        spec:
            template:
                spec:
                    restartPolicy: Never
                    containers:
                    -   name: a
                        image: a
---
{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {template: {spec: {containers: [{name: a}]}}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: daemon}
spec: {template: {spec: {containers: [{name: a}]}}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: replicas}
spec:
  template:
    spec: {
      containers: [
        {name: a} # only one, for now ]
      ]
    }
...
---
apiVersion: v1
kind: ReplicationController
metadata: {name: replication}
spec:
  template:
    spec:
      containers:
      - name: a
