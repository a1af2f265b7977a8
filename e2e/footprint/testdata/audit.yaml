# Unlike the harness's own policy, this logs a request once it has been answered.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
- {level: None, users: ["system:apiserver", admin]}
- {level: Metadata}
