version: 1
profiles:
  - name: external-secrets
    lease: {name: external-secrets-controller}
    workload: {name: external-secrets}
    resources:
      - name: externalsecrets.external-secrets.io
        shortNames: [es]
        status:
          # "<generation>-<hash>", written only when a sync succeeds.
          observedGeneration: [{path: status.syncedResourceVersion, separator: "-"}]
          # These are synced once and never again.
          exempt:
            - {path: spec.refreshPolicy, values: [CreatedOnce]}
            - path: spec.refreshInterval
              values: ["0", 0s, 0m, 0h, 0m0s, 0h0m0s]
              unless: {path: spec.refreshPolicy, values: [OnChange]}
