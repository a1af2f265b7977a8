version: 1
profiles:
  # The kinds that kro makes differ in every cluster. Named with --resource, they get the exemption.
  - name: kro
    lease: {name: controller.kro.run}
    workload: {name: kro}
    stopsInformers: true
    status:
      exempt: [{annotation: kro.run/reconcile, values: [suspended, disabled]}]
    resources:
      - name: resourcegraphdefinitions.kro.run
        shortNames: [rgd]
        status: {observedGeneration: ["status.conditions[].observedGeneration"]}
