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
      initContainers: # before stalewatch: [] # none
        - name: stalewatch
          image: stalewatch:frozen
          restartPolicy: Always
          args:
            - run
            - --subject=widgets
            - --web.listen-address=:9980
            - --profile=kro
            - --resource=widgets.example.com,secrets
            - --namespace=shop
            - --selector=app=widgets
            - "--field-selector=metadata.name!=x"
            - --grace-period=2s
            - --max-staleness=30s
            - --max-reconcile-lag=10m
            - --status.field-manager=widgets
            - --audit-interval=1m
            - --max-scopes=50
            - --max-discovered=10
            - --churn.window=10m
            - --feature-gates=Fights=false
            - --controller.metrics-url=https://127.0.0.1:8443/metrics
            - --lease=shop/widgets
            - --tap.heal-after=2m
            - --tap.relist-resumed
            - --tap.plain-lists=read
            - --tap.bare-watches=keep
            - --stops-informers
            - --hook.out-of-scope=deployments.apps
            - --canary.enabled
            - --canary.interval=1m
            - --canary.resource=secrets
            - --canary.label=app=widgets
            - --events.enabled
            - --evidence.object-names
            - --evidence.cluster=prod
            - --log.level=debug
            - --log.format=json
            - --controller.token-file=/var/run/secrets/kubernetes.io/serviceaccount/token
            - --controller.insecure-skip-verify
            - --tap.listen-address=127.0.0.1:9981
            - --tap.dir=/var/run/stalewatch/tap
            - --tap.state-dir=/var/run/stalewatch/tap-state
            - --tap.service-account-dir=/var/run/stalewatch/original/var/run/secrets/kubernetes.io/serviceaccount
            - --hook.socket=/var/run/stalewatch/hook/hook.sock
          env:
            - name: STALEWATCH_INJECTED
              value: "true"
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
            - name: GOMEMLIMIT
              value: "230MiB"
            - name: KUBERNETES_SERVICE_HOST
              value: "10.0.0.1"
          ports:
            - name: stalewatch
              containerPort: 9980
              protocol: TCP
          startupProbe:
            exec:
              command:
                - /stalewatch
                - ready
                - --port=9980
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
            limits:
              cpu: 300m
              memory: 256Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: stalewatch-token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            - name: stalewatch-tap
              mountPath: /var/run/stalewatch/tap
            - name: stalewatch-tap-state
              mountPath: /var/run/stalewatch/tap-state
            - name: stalewatch-token
              mountPath: /var/run/stalewatch/original/var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            - name: stalewatch-hook
              mountPath: /var/run/stalewatch/hook
      containers:
        - name: manager
          image: widgets:1
          env:
            - {name: STALEWATCH_ORIGINAL_KUBERNETES_SERVICE_HOST, value: 10.0.0.1}
            - {name: STALEWATCH_ORIGINAL_KUBERNETES_SERVICE_PORT_HTTPS, value: "6443"}
            - name: KUBERNETES_SERVICE_HOST
              value: "127.0.0.1"
            - name: KUBERNETES_SERVICE_PORT
              value: "9981"
            - name: KUBERNETES_SERVICE_PORT_HTTPS
              value: "9981"
            - name: KUBERNETES_PORT_443_TCP_ADDR
              value: "127.0.0.1"
            - name: KUBERNETES_PORT_443_TCP_PORT
              value: "9981"
            - name: STALEWATCH_HOOK_SOCKET
              value: /var/run/stalewatch/hook/hook.sock
          volumeMounts:
            - name: stalewatch-token
              mountPath: /var/run/stalewatch/original/var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            - name: stalewatch-tap
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            - name: stalewatch-hook
              mountPath: /var/run/stalewatch/hook
              readOnly: true
      volumes:
        - name: stalewatch-token
          projected:
            sources:
              - serviceAccountToken:
                  expirationSeconds: 3607
                  path: token
              - configMap:
                  name: kube-root-ca.crt
                  items:
                    - key: ca.crt
                      path: ca.crt
              - downwardAPI:
                  items:
                    - path: namespace
                      fieldRef:
                        fieldPath: metadata.namespace
              - configMap:
                  name: openshift-service-ca.crt
                  items:
                    - key: service-ca.crt
                      path: service-ca.crt
                  optional: true
        - name: stalewatch-tap
          emptyDir:
            sizeLimit: 1Mi
        - name: stalewatch-tap-state
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
        - name: stalewatch-hook
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
