version: 1
x-observed: &observed {observedGeneration: ["status.conditions[].observedGeneration"]}
profiles:
  # It elects no leader. Monitors and rules report a generation only behind a feature gate, so they are left out.
  - name: prometheus-operator
    workload: {name: prometheus-operator}
    resources:
      - {name: prometheuses.monitoring.coreos.com, shortNames: [prom], status: *observed}
      - {name: prometheusagents.monitoring.coreos.com, shortNames: [promagent], status: *observed}
      - {name: alertmanagers.monitoring.coreos.com, shortNames: [am], status: *observed}
      - {name: thanosrulers.monitoring.coreos.com, shortNames: [ruler], status: *observed}
