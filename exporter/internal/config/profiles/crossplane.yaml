version: 1
x-observed: &observed {observedGeneration: ["status.conditions[].observedGeneration"]}
profiles:
  # Composite and managed resources differ in every cluster. Named with --resource, they get the exemption.
  # It needs a release whose conditions carry a generation, as those of version 2 do.
  - name: crossplane
    lease: {name: crossplane-leader-election-core}
    workload: {name: crossplane}
    stopsInformers: true
    status:
      exempt: [{annotation: crossplane.io/paused, values: ["true"]}]
    resources:
      - {name: compositeresourcedefinitions.apiextensions.crossplane.io, shortNames: [xrd, xrds], status: *observed}
      - {name: providers.pkg.crossplane.io, status: *observed}
      - {name: functions.pkg.crossplane.io, status: *observed}
      - {name: configurations.pkg.crossplane.io, status: *observed}
