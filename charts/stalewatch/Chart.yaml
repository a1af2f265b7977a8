apiVersion: v2
name: stalewatch
description: Proves whether a Kubernetes controller's cache is fresh
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.30.0-0"
keywords: [prometheus, exporter, controller, informer, staleness]
