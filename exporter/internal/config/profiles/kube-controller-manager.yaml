version: 1
profiles:
  - name: kube-controller-manager
    lease: {namespace: kube-system, name: kube-controller-manager}
    # k3s and MicroK8s link it into binaries of their own.
    status: {fieldManager: "kube-controller-manager,k3s,kubelite"}
    # Nothing is exempt: a paused Deployment's observed generation keeps up.
    resources:
      - name: deployments.apps
        shortNames: [deploy]
        status: &observed {observedGeneration: [status.observedGeneration]}
      - {name: replicasets.apps, shortNames: [rs], status: *observed}
      - {name: statefulsets.apps, shortNames: [sts], status: *observed}
      - {name: daemonsets.apps, shortNames: [ds], status: *observed}
      - {name: replicationcontrollers, shortNames: [rc], status: *observed}
      - {name: poddisruptionbudgets.policy, shortNames: [pdb], status: *observed}
