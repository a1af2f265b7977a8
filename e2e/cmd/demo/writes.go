package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// deeds are the parts of the report that say what was done.
type deeds struct {
	Subjects []struct {
		StaleWrites []struct {
			Verb, Namespace, Name, Kind string
			BehindSeconds               float64
		}
		Resources []struct {
			Fights []struct {
				Namespace, Name  string
				Fields, Managers []string
			}
		}
	}
}

func (d *demo) playStaleWrite() {
	d.say("\n6. Its events now arrive 9 s late, within the limit. We change bolt, and then replace it with a new one.")
	d.settle()
	resume := d.proxy.Delay(d.traffic, 9*time.Second)
	defer resume()
	d.widgets.Update("bolt")
	d.stalewatch.Eventually(sw.AtLeast("staleness_seconds", d.view, 1.5))
	d.widgets.Delete("bolt")
	d.widgets.Create("bolt")
	d.follow(sw.AtLeast("stale_writes_total", sw.Labels{"kind": "hit_replacement"}, 1))

	var report deeds
	d.stalewatch.DecodeReport(&report)
	w := report.Subjects[0].StaleWrites[0]
	d.say("   It wrote the old bolt's status onto the new one:\n     %s %s/%s: %s, %.1fs behind", w.Verb, w.Namespace, w.Name, w.Kind, w.BehindSeconds)
}

func (d *demo) playFight() {
	d.say("\n7. Two tools each want their own colour for anvil. No cache is stale, and no write fails.")
	rig.Eventually(d.t, "a fight", func() error {
		for _, manager := range []string{"painter", "auditor"} {
			patch := fmt.Appendf(nil, `{"spec":{"colour":"the %s's"}}`, manager)
			_, err := d.widgets.Client.Patch(context.Background(), "anvil", types.MergePatchType, patch, metav1.PatchOptions{FieldManager: manager})
			rig.Check(d.t, err)
		}
		var report deeds
		d.stalewatch.DecodeReport(&report)
		fights := report.Subjects[0].Resources[0].Fights
		if len(fights) == 0 {
			return errors.New("the report has none")
		}
		f := fights[0]
		d.say("     fight over %s/%s: %s, between %s", f.Namespace, f.Name, strings.Join(f.Fields, ", "), strings.Join(f.Managers, " and "))
		return nil
	})
}
