version: 1
x-observed: &observed {observedGeneration: [status.observedGeneration, "status.conditions[].observedGeneration"]}
profiles:
  # The core controller. An object whose Cluster is paused gets a Paused condition with its generation.
  - name: cluster-api
    lease: {name: controller-leader-election-capi}
    workload: {name: capi-controller-manager}
    status:
      exempt:
        - {path: spec.paused, values: [true]}
        - {annotation: cluster.x-k8s.io/paused, values: ["", "true"]}
    resources:
      - {name: clusters.cluster.x-k8s.io, shortNames: [cl], status: *observed}
      - {name: machinedeployments.cluster.x-k8s.io, shortNames: [md], status: *observed}
      - {name: machinesets.cluster.x-k8s.io, shortNames: [ms], status: *observed}
      - {name: machines.cluster.x-k8s.io, shortNames: [ma], status: *observed}
      - {name: machinehealthchecks.cluster.x-k8s.io, shortNames: [mhc, mhcs], status: *observed}
