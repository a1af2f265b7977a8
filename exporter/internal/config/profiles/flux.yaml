version: 1

# status.observedGeneration starts at -1 and moves only on success, whereas conditions move at once.
# The highest counts, so an object that fails to apply is not taken for one that nobody saw.
x-observed: &observed
  observedGeneration: [status.observedGeneration, "status.conditions[].observedGeneration"]
  timeout: [spec.timeout]
x-suspended: &suspended {path: spec.suspend, values: [true]}

profiles:
  - name: flux-kustomize-controller
    lease: {name: kustomize-controller-leader-election}
    workload: {name: kustomize-controller}
    status: {fieldManager: gotk-kustomize-controller, exempt: [*suspended]}
    resources:
      - &kustomizations {name: kustomizations.kustomize.toolkit.fluxcd.io, shortNames: [ks], status: *observed}

  - name: flux-helm-controller
    lease: {name: helm-controller-leader-election}
    workload: {name: helm-controller}
    # Helm 4 starts informers to wait for a release's objects, and stops them once those are ready.
    stopsInformers: true
    status: {fieldManager: helm-controller, exempt: [*suspended]}
    resources:
      - &releases
        name: helmreleases.helm.toolkit.fluxcd.io
        shortNames: [hr]
        status:
          <<: *observed
          timeout: [spec.timeout, spec.install.timeout, spec.upgrade.timeout, spec.test.timeout, spec.rollback.timeout, spec.uninstall.timeout]

  - name: flux-source-controller
    lease: {name: source-controller-leader-election}
    workload: {name: source-controller}
    status: {fieldManager: source-controller, exempt: [*suspended]}
    resources:
      - &git {name: gitrepositories.source.toolkit.fluxcd.io, shortNames: [gitrepo], status: *observed}
      - &oci {name: ocirepositories.source.toolkit.fluxcd.io, shortNames: [ocirepo], status: *observed}
      - &buckets {name: buckets.source.toolkit.fluxcd.io, status: *observed}
      - &charts {name: helmcharts.source.toolkit.fluxcd.io, shortNames: [hc], status: *observed}
      - &repositories
        name: helmrepositories.source.toolkit.fluxcd.io
        shortNames: [helmrepo]
        status:
          <<: *observed
          # A repository of type oci is static: nothing writes its status.
          exempt: [*suspended, {path: spec.type, values: [oci]}]

  # All three seen from outside, as one subject. They share no Lease and no field manager.
  - name: flux
    status: {exempt: [*suspended]}
    resources: [*kustomizations, *releases, *git, *oci, *buckets, *charts, *repositories]
