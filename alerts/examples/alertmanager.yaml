# Routes and inhibitions for stalewatch's alerts. Merge them into your own configuration, and
# replace the receivers. Needs Alertmanager 0.22 or later.
route:
  receiver: tickets
  # One thread for each subject, whatever is wrong with it.
  group_by: [cluster, namespace, subject]
  group_wait: 2m
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # An API server outage blinds every subject: one notification for the cluster. The wait covers
    # the spread of the moments at which the subjects notice.
    - receiver: on-call
      matchers: ['alertname="StalewatchReferenceBlind"']
      group_by: [cluster, alertname]
      group_wait: 3m

    # A loosened schema.
    - receiver: security
      matchers: ['nist_csf="DE.CM-03"']

    # A gap in the evidence log.
    - receiver: security
      matchers: ['cis_safeguard="8.9"']

    # Stale credentials and rights: security gets a copy, and a later route tells whoever must act.
    - receiver: security
      matchers: ['nist_csf=~"PR[.]AA-.*"']
      group_wait: 30s
      continue: true

    # One route for each team that answers for its own controllers.
    - receiver: payments
      matchers: ['team="payments"']
      routes:
        - &page
          matchers: ['severity="critical"']
          group_wait: 30s
          repeat_interval: 4h

    # A controller with no team can be told by where it runs, also in standalone mode.
    - receiver: payments
      matchers: ['team=""', 'workload_namespace=~"payments(-.+)?"']
      routes: [*page]

    - receiver: on-call
      matchers: ['severity="critical"']
      group_wait: 30s
      repeat_interval: 4h

    # Security has had its copy; the controller's owner is the one to act.
    - receiver: tickets
      matchers: ['alertname="StalewatchRightMissing"']

# Rules compare `subject` where they can, since in standalone mode all subjects share one namespace.
inhibit_rules:
  # What follows from an outage. Proven staleness is never muted by one.
  - source_matchers: ['alertname="StalewatchReferenceBlind"']
    target_matchers: ['alertname=~"StalewatchVerdictUnknown|StalewatchCoverageGap|StalewatchWatchErrorLoop|StalewatchNoLeader"']
    equal: [cluster, namespace, subject]

  - source_matchers: ['alertname="StalewatchReferenceBlind"']
    target_matchers: ['alertname="StalewatchInjectionScanFailing"']
    equal: [cluster]

  - source_matchers: ['alertname="StalewatchIdentityStale"']
    target_matchers: ['alertname="StalewatchCacheStale"']
    equal: [cluster, namespace, subject]

  # What follows from a stale cache, which has already paged. In any namespace, since a standalone
  # instance sees the effect of what a sidecar has paged for.
  - source_matchers: ['alertname=~"StalewatchIdentityStale|StalewatchCacheStale"']
    target_matchers: ['alertname=~"StalewatchCacheDivergent|StalewatchBudgetBurnFast|StalewatchBudgetBurnSlow"']
    equal: [cluster, subject]

  - source_matchers: ['alertname=~"StalewatchIdentityStale|StalewatchCacheStale|StalewatchNoLeader"']
    target_matchers: ['alertname="StalewatchReconcileBehind"']
    equal: [cluster, subject]

  - source_matchers: ['alertname=~"StalewatchReconcileBehind|StalewatchNoLeader"']
    target_matchers: ['alertname=~"StalewatchBudgetBurnFast|StalewatchBudgetBurnSlow"']
    equal: [cluster, subject]

  # The sidecar of a frozen controller can only say that it hears nothing, while a standalone instance has paged.
  - source_matchers: ['alertname="StalewatchNoLeader"']
    target_matchers: ['alertname=~"StalewatchVerdictUnknown|StalewatchCoverageGap"']
    equal: [cluster, subject]

  - source_matchers: ['alertname="StalewatchBudgetBurnFast"']
    target_matchers: ['alertname="StalewatchBudgetBurnSlow"']
    equal: [cluster, namespace, subject]

  # The more specific finding about one definition.
  - source_matchers: ['alertname=~"StalewatchSchemaLoosened|StalewatchDanglingInformer"']
    target_matchers: ['alertname=~"StalewatchCRDDrift|StalewatchCRDPinDrift"']
    equal: [cluster, subject, group, resource]

  # A target that is down reports no verdict. It has no subject label either.
  - source_matchers: ['alertname="StalewatchSidecarDown"']
    target_matchers: ['alertname="StalewatchSidecarGone"']
    equal: [cluster, namespace]

receivers:
  - name: on-call
    webhook_configs:
      - url: http://alerts.example.invalid/on-call
  - name: security
    webhook_configs:
      - url: http://alerts.example.invalid/security
  - name: tickets
    webhook_configs:
      - url: http://alerts.example.invalid/tickets
  - name: payments
    webhook_configs:
      - url: http://alerts.example.invalid/payments
