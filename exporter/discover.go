package exporter

import (
	"context"
	"fmt"
	"os"

	"github.com/alecthomas/kingpin/v2"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/exporter/internal/discover"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/printable"
)

type discoverCommand struct {
	clusterFlags
	scope     config.Flags
	output    string
	teamLabel string
	profiles  bool
}

func registerDiscover(app *kingpin.Application) (string, func(context.Context) error) {
	var c discoverCommand
	cmd := app.Command("discover", "List the cluster's controllers, riskiest first, and how to watch them. It only reads.")
	c.register(cmd)
	c.scope.RegisterNamespace(cmd, "Look only at the objects in this namespace.")
	registerTeamLabel(cmd, &c.teamLabel)
	cmd.Flag("output", "text, json, config for a config file, or values for the chart's standalone mode.").
		Short('o').Default("text").EnumVar(&c.output, "text", "json", "config", "values")
	cmd.Flag("profiles", "Use a built-in profile where one fits. With --no-profiles, go by the cluster alone.").
		Default("true").BoolVar(&c.profiles)
	return cmd.FullCommand(), c.run
}

func (c *discoverCommand) run(ctx context.Context) error {
	if err := checkTeamLabel(c.teamLabel); err != nil {
		return err
	}
	rest, _, err := kube.Load(c.kubeconfig, c.context)
	if err != nil {
		return err
	}
	client, err := newClient(rest, discover.LimitRate)
	if err != nil {
		return err
	}
	options := discover.Options{Client: client, Namespaces: c.scope.Namespaces(), Progress: os.Stderr, TeamLabel: c.teamLabel}
	if c.profiles {
		options.Profiles = config.ProfileSubjects()
	}
	cluster, err := discover.Find(ctx, options)
	if err != nil {
		return err
	}
	switch c.output {
	case "text":
		return cluster.WriteText(os.Stdout)
	case "json":
		return printable.WriteJSON(os.Stdout, cluster)
	}
	fmt.Fprint(os.Stderr, cluster.Caveats())
	if c.output == "values" {
		return cluster.WriteValues(os.Stdout)
	}
	return cluster.WriteConfig(os.Stdout)
}
