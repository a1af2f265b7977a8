version: 1
profiles:
  # No field manager: each of cert-manager's control loops has its own.
  - name: cert-manager
    lease: {namespace: kube-system, name: cert-manager-controller}
    workload: {name: cert-manager}
    resources:
      - name: certificates.cert-manager.io
        shortNames: [cert, certs]
        status: &observed {observedGeneration: ["status.conditions[].observedGeneration"]}
      - {name: issuers.cert-manager.io, shortNames: [iss], status: *observed}
      - {name: clusterissuers.cert-manager.io, shortNames: [ciss], status: *observed}
