---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widgets
  namespace: widgets-system
spec:
  template:
    metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: stalewatch-tap
    spec:
      initContainers:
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
            memory: 128Mi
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
      - name: manager
        env:
        - name: KUBERNETES_SERVICE_HOST
          value: "127.0.0.1"
          valueFrom: null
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
        volumeMounts:
        - name: stalewatch-tap
          mountPath: /var/run/secrets/kubernetes.io/serviceaccount
          readOnly: true
        - name: stalewatch-hook
          mountPath: /var/run/stalewatch/hook
          readOnly: true
        - name: account
          mountPath: /var/run/stalewatch/original/var/run/secrets/kubernetes.io/serviceaccount
      volumes:
      - name: stalewatch-tap
        emptyDir:
          sizeLimit: 1Mi
      - name: stalewatch-tap-state
        emptyDir:
          medium: Memory
          sizeLimit: 8Mi
      - name: stalewatch-hook
        emptyDir:
          medium: Memory
          sizeLimit: 1Mi
