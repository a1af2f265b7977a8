version: 1
x-observed: &observed {observedGeneration: ["status.conditions[].observedGeneration"]}
profiles:
  # Any implementation; with several, tell them apart by field manager. Routes are left out: one whose
  # parent does not exist gets no status, and that is nobody's fault.
  - name: gateway-api
    status:
      # This is the schema's default, which stays for good on an object of a class that nobody implements.
      exempt: [{path: "status.conditions[].message", values: [Waiting for controller]}]
    resources:
      - {name: gatewayclasses.gateway.networking.k8s.io, shortNames: [gc], status: *observed}
      - {name: gateways.gateway.networking.k8s.io, shortNames: [gtw], status: *observed}
