version: 1
profiles:
  - name: argo-rollouts
    lease: {name: argo-rollouts-controller-lock}
    workload: {name: argo-rollouts}
    resources:
      # The observed generation is a number in a string, and keeps up while a Rollout is paused.
      - name: rollouts.argoproj.io
        shortNames: [ro]
        status: {observedGeneration: [status.observedGeneration], exempt: []}
