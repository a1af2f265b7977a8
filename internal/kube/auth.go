package kube

import (
	// A kubeconfig may name an auth provider. This adds oidc, and for the retired gcp and azure an error
	// that names the plugin to install instead.
	_ "k8s.io/client-go/plugin/pkg/client/auth"
)
