version: 1
x-observed: &observed {observedGeneration: ["status.conditions[].observedGeneration"]}
profiles:
  # Any implementation; with several, tell them apart by field manager. Routes are left out: one whose
  # parent does not exist gets no status, and that is nobody's fault. Nor does an object of a class that
  # nobody implements, so a new object is judged once its class, or its controller, has been accepted.
  - name: gateway-api
    resources:
      - name: gatewayclasses.gateway.networking.k8s.io
        shortNames: [gc]
        status: {<<: *observed, class: spec.controllerName}
      - name: gateways.gateway.networking.k8s.io
        shortNames: [gtw]
        status: {<<: *observed, class: spec.gatewayClassName}
