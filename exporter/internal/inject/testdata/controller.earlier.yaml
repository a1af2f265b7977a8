# The widget controller, as its chart renders it.
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  note: |
    # not a comment
    kind: Deployment

--- # the controller
apiVersion: apps/v1
kind: Deployment
metadata:
  name:   'widgets'   # spaced by hand
  namespace: widgets-system
spec:
  selector:
    matchLabels: &labels
      app: widgets
  template:
    metadata:
      labels: *labels
      annotations:
        stalewatch.io/tap: "true"
        stalewatch.io/hook: "true"
        stalewatch.io/resources: widgets.example.com, secrets
    spec:
      automountServiceAccountToken: false
      initContainers: # before stalewatch: [] # none yet
        - name: stalewatch
          image: stalewatch:test
          restartPolicy: Always
          args:
            - run
            - --subject=widgets
            - --web.listen-address=:9977
            - --resource=widgets.example.com,secrets
            - --tap.listen-address=127.0.0.1:9978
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
              value: "104MiB"
            - name: KUBERNETES_SERVICE_HOST
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
          ports:
            - name: stalewatch
              containerPort: 9977
              protocol: TCP
          startupProbe:
            exec:
              command:
                - /stalewatch
                - ready
                - --port=9977
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 128Mi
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
            - name: account
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            - name: stalewatch-tap
              mountPath: /var/run/stalewatch/tap
            - name: stalewatch-tap-state
              mountPath: /var/run/stalewatch/tap-state
            - name: account
              mountPath: /var/run/stalewatch/original/var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            - name: stalewatch-hook
              mountPath: /var/run/stalewatch/hook
      containers:
        - name: proxy
          image: proxy:1
          ports: [{containerPort: 9976}]

        - name: manager # größer
          image: "widgets:1"
          env:
            - name: "STALEWATCH_ORIGINAL_KUBERNETES_SERVICE_HOST"
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - name: KUBERNETES_SERVICE_HOST
              value: "127.0.0.1"
            - name: KUBERNETES_SERVICE_PORT
              value: "9978"
            - name: KUBERNETES_SERVICE_PORT_HTTPS
              value: "9978"
            - name: KUBERNETES_PORT_443_TCP_ADDR
              value: "127.0.0.1"
            - name: KUBERNETES_PORT_443_TCP_PORT
              value: "9978"
            - name: STALEWATCH_HOOK_SOCKET
              value: /var/run/stalewatch/hook/hook.sock
            # - name: DEBUG
          volumeMounts:
            - mountPath: /var/run/stalewatch/original/var/run/secrets/kubernetes.io/serviceaccount
              name: account
            - name: stalewatch-tap
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            - name: stalewatch-hook
              mountPath: /var/run/stalewatch/hook
              readOnly: true
          args:
            - |
              # part of the script
              run

      # Its own token.
      volumes:
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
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
# The end.
