package discover

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/exporter/internal/inject"
	"github.com/stalewatch/stalewatch/internal/kube"
)

// surroundings are the objects that may belong to a controller.
type surroundings struct {
	rights    rights
	leases    []lease
	workloads []workload
	// teams has the team of each namespace that names one.
	teams map[string]string
	// listsUnread is true if some Leases or workloads could not be read.
	listsUnread, teamsUnread bool
}

// isPartial is true if a link may be missing only because something could not be read.
func (s *surroundings) isPartial() bool { return s.listsUnread || !s.rights.complete }

type lease struct {
	namespace, name string
	// manager is the last to have renewed it.
	manager, holder string
	// lapses is when it runs out unless it is renewed.
	lapses time.Time
}

type workload struct {
	// copiesAddress marks an operator for which injection refuses the tap.
	copiesAddress bool

	kind, namespace, name string
	account               account
	selector              string
	ready                 int
	// subject and team are what the workload says of itself, and may be empty.
	subject, team string
	pages         []string
}

func (r *reader) surroundings(ctx context.Context) *surroundings {
	s := &surroundings{rights: r.rights(ctx)}
	// Nodes and API servers keep Leases as heartbeats, not to elect a leader.
	s.listsUnread = !listAll(ctx, r, kube.Scope{
		Group: "coordination.k8s.io", Version: "v1", Resource: "leases",
		FieldSelector: "metadata.namespace!=kube-node-lease", Selector: "!apiserver.kubernetes.io/identity",
	}, s.addLease)
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		scope := kube.Scope{Group: "apps", Version: "v1", Resource: strings.ToLower(kind) + "s"}
		if !listAll(ctx, r, scope, func(o workloadObject) { s.addWorkload(kind, o, r.TeamLabel) }) {
			s.listsUnread = true
		}
	}
	r.readTeams(ctx, s)
	return s
}

// listAll reads all namespaces, or else the chosen ones. It reports whether it saw everything.
func listAll[T any](ctx context.Context, r *reader, scope kube.Scope, each func(T)) bool {
	_, err := list(ctx, r, listing{scope: scope}, each)
	if err == nil {
		return true
	}
	r.couldNotSee(scope.GroupResource().String(), err)
	if kube.Code(err) == http.StatusForbidden && !strings.HasPrefix(scope.Resource, "cluster") {
		for _, namespace := range r.Namespaces {
			scope.Namespace = namespace
			_, _ = list(ctx, r, listing{scope: scope}, each) // the warning above covers it
		}
	}
	return false
}

type leaseObject struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Holder  string    `json:"holderIdentity"`
		Seconds int32     `json:"leaseDurationSeconds"`
		Renewed time.Time `json:"renewTime"`
	} `json:"spec"`
}

func (s *surroundings) addLease(o leaseObject) {
	l := lease{namespace: o.Metadata.Namespace, name: o.Metadata.Name, holder: o.Spec.Holder}
	l.lapses = o.Spec.Renewed.Add(time.Duration(o.Spec.Seconds) * time.Second)
	for _, entry := range o.Metadata.ManagedFields {
		if entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:renewTime"`) {
			l.manager = entry.Manager
		}
	}
	s.leases = append(s.leases, l)
}

type workloadObject struct {
	Metadata struct {
		Namespace, Name string
		Labels          map[string]string
	}
	Status struct{ ReadyReplicas, NumberReady int }
	Spec   struct {
		Selector *metav1.LabelSelector
		Template podTemplate
	}
}

// podTemplate is a pod as injection reads it, and its account.
type podTemplate struct {
	inject.Pod
	account string
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *podTemplate) UnmarshalJSON(text []byte) error {
	t.account = strings.Clone(gjson.GetBytes(text, "spec.serviceAccountName").Str)
	return json.Unmarshal(text, &t.Pod)
}

func (s *surroundings) addWorkload(kind string, o workloadObject, teamLabel string) {
	annotations := o.Spec.Template.Metadata.Annotations
	copiesAddress := false
	for _, c := range o.Spec.Template.Spec.Containers {
		copiesAddress = copiesAddress || inject.CopiesServerAddress(c.Name, c.Image)
	}
	s.workloads = append(s.workloads, workload{
		copiesAddress: copiesAddress,
		pages:         inject.MetricsPages(&o.Spec.Template.Pod),
		subject:       usableName(annotations["stalewatch.io/subject"]),
		team:          cmp.Or(usableName(annotations["stalewatch.io/team"]), o.Metadata.Labels[teamLabel]),
		kind:          kind, namespace: o.Metadata.Namespace, name: o.Metadata.Name, selector: metav1.FormatLabelSelector(o.Spec.Selector),
		ready:   max(o.Status.ReadyReplicas, o.Status.NumberReady),
		account: account{rbacv1.ServiceAccountKind, o.Metadata.Namespace, cmp.Or(o.Spec.Template.account, "default")},
	})
}

// usableName is empty for an annotation that would make a config invalid, and so keep its workload from being judged.
func usableName(annotation string) string {
	const longest = 128
	if len(annotation) > longest {
		return ""
	}
	return strings.TrimSpace(annotation)
}

func (s *surroundings) workload(link *Link) *workload {
	i := slices.IndexFunc(s.workloads, func(w workload) bool {
		return link != nil && w.kind == link.Kind && w.namespace == link.Namespace && w.name == link.Name
	})
	if i < 0 {
		return nil
	}
	return &s.workloads[i]
}

// sidecar looks at pods, since the webhook leaves a workload's template as it is.
func (r *reader) sidecar(ctx context.Context, w *workload) Sidecar {
	if w == nil {
		return SidecarUnknown
	}
	found := SidecarUnknown
	scope := kube.Scope{Version: "v1", Resource: "pods", Namespace: w.namespace, Selector: w.selector}
	_, err := list(ctx, r, listing{scope: scope, enough: func() bool { return true }}, func(pod inject.Pod) {
		if !pod.HasSidecar() {
			found = SidecarNo
		} else if found == SidecarUnknown {
			found = SidecarYes
		}
	})
	if err != nil {
		r.couldNotSee("pods", err)
	}
	return found
}
