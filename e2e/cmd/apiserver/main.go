// Command apiserver is a real API server for custom resources, built from Go modules alone. It has
// the watch cache, streaming lists and OpenAPI, but no built-in kinds and no RBAC: every known token
// may do anything. It takes the flags of kube-apiserver that it needs.
package main

import (
	"context"
	"log"
	"net/http"
	"os"

	"github.com/spf13/pflag"
	"go.opentelemetry.io/otel/trace/noop"
	"k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apiextensions-apiserver/pkg/cmd/server/options"
	"k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/token/tokenfile"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	openapinamer "k8s.io/apiserver/pkg/endpoints/openapi"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/webhook"
)

func main() {
	o := options.NewCustomResourceDefinitionsServerOptions(os.Stdout, os.Stderr)
	o.AddFlags(pflag.CommandLine)
	tokenFile := pflag.String("token-auth-file", "", "CSV file of tokens and users")
	pflag.Parse()
	if err := run(o, *tokenFile); err != nil {
		log.Fatal(err)
	}
}

func run(o *options.CustomResourceDefinitionsServerOptions, tokenFile string) error {
	config, err := configure(o)
	if err != nil {
		return err
	}
	tokens, err := tokenfile.NewCSV(tokenFile)
	if err != nil {
		return err
	}
	config.GenericConfig.Authentication.Authenticator = bearertoken.New(tokens)
	config.GenericConfig.Authorization.Authorizer = authorizerfactory.NewAlwaysAllowAuthorizer()

	shim := &discoveryShim{}
	config.GenericConfig.BuildHandlerChainFunc = func(next http.Handler, c *generic.Config) http.Handler {
		shim.next = next
		return generic.DefaultBuildHandlerChain(shim, c)
	}
	shim.server, err = config.Complete().New(generic.NewEmptyDelegate())
	if err != nil {
		return err
	}
	return shim.server.GenericAPIServer.PrepareRun().RunWithContext(context.Background())
}

// configure applies only the options that need no kube-apiserver to delegate to.
func configure(o *options.CustomResourceDefinitionsServerOptions) (*apiserver.Config, error) {
	c := generic.NewRecommendedConfig(apiserver.Codecs)
	for _, step := range []func() error{
		o.ServerRunOptions.ComponentGlobalsRegistry.Set,
		o.Complete,
		func() error { return o.ServerRunOptions.ApplyTo(&c.Config) },
		func() error { return o.RecommendedOptions.Etcd.ApplyTo(&c.Config) },
		func() error {
			return o.RecommendedOptions.SecureServing.ApplyTo(&c.SecureServing, &c.LoopbackClientConfig)
		},
		func() error { return o.RecommendedOptions.Audit.ApplyTo(&c.Config) },
		func() error {
			return o.APIEnablement.ApplyTo(&c.Config, apiserver.DefaultAPIResourceConfigSource(), apiserver.Scheme)
		},
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	c.AdmissionControl = admission.NewChainHandler()
	namer := openapinamer.NewDefinitionNamer(apiserver.Scheme)
	c.OpenAPIConfig = generic.DefaultOpenAPIConfig(openapi.GetOpenAPIDefinitions, namer)
	c.OpenAPIV3Config = generic.DefaultOpenAPIV3Config(openapi.GetOpenAPIDefinitions, namer)
	return &apiserver.Config{GenericConfig: c, ExtraConfig: apiserver.ExtraConfig{
		CRDRESTOptionsGetter: options.NewCRDRESTOptionsGetter(*o.RecommendedOptions.Etcd, c.ResourceTransformers, c.StorageObjectCountTracker),
		ServiceResolver:      webhook.NewDefaultServiceResolver(),
		AuthResolverWrapper:  webhook.NewDefaultAuthenticationInfoResolverWrapper(nil, nil, c.LoopbackClientConfig, noop.NewTracerProvider()),
	}}, nil
}
