package model

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func toJSON(t testing.TB, text string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

const head = "spec: {group: example.com, scope: Namespaced, names: {plural: widgets, kind: Widget}, "

// definition completes a CRD from the rest of its spec.
func definition(t *testing.T, rest string) *Definition {
	t.Helper()
	d, err := Parse(toJSON(t, head+rest+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func withRoot(root string) string {
	return "versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: " + root + "}}]"
}

// describe marks a loosening with "!", and a change of unknown direction with "?".
func describe(differences []Difference) string {
	var lines []string
	for _, d := range differences {
		line := strings.Join(strings.Fields(fmt.Sprint(d.Kind, " ", d.Version, " ", d.Path, " ", d.What)), " ")
		lines = append(lines, line+either(d.Loosening, "!", "")+either(d.DirectionUnknown, "?", ""))
	}
	return strings.Join(lines, "; ")
}

func TestSchemaChanges(t *testing.T) {
	for _, c := range []struct{ a, b, forward, back string }{
		{"maximum: 10", "", "x maximum removed!", "x maximum added"},
		{"maximum: 10", "maximum: 1000000", "x maximum raised from 10 to 1000000!", "x maximum lowered from 1000000 to 10"},
		{"minimum: 0", "", "x minimum removed!", "x minimum added"},
		{"minimum: 1", "minimum: 0.5", "x minimum lowered from 1 to 0.5!", "x minimum raised from 0.5 to 1"},
		{"maximum: 1, exclusiveMaximum: true", "maximum: 1", "x maximum made inclusive!", "x maximum made exclusive"},
		{"minimum: 1, exclusiveMinimum: true", "minimum: 1", "x minimum made inclusive!", "x minimum made exclusive"},
		{"maxLength: 0", "", "x maxLength removed!", "x maxLength added"},
		{"maxItems: 1", "", "x maxItems removed!", "x maxItems added"},
		{"maxProperties: 1", "", "x maxProperties removed!", "x maxProperties added"},
		{"minLength: 1", "minLength: 0", "x minLength removed!", "x minLength added"},
		{"minItems: 1", "", "x minItems removed!", "x minItems added"},
		{"minProperties: 1", "", "x minProperties removed!", "x minProperties added"},
		{"multipleOf: 2", "", "x multipleOf removed!", "x multipleOf added"},
		{"format: ipv4", "", "x format removed!", "x format added"},
		{"pattern: secret", "pattern: '.*'", "x pattern changed?", "x pattern changed?"},
		{"pattern: secret", "", "x pattern removed!", "x pattern added"},
		{"format: int32", "format: int64", "x format changed?", "x format changed?"},
		{"anyOf: [{maximum: 1}]", "anyOf: [{maximum: 2}]", "x anyOf changed: 1 removed, 1 added?", "x anyOf changed: 1 removed, 1 added?"},
		{"not: {enum: [a]}", "not: {enum: [a, b]}", "x not changed?", "x not changed?"},
		{"enum: [a]", "enum: [a, b]", "x enum changed: 0 removed, 1 added!", "x enum changed: 1 removed, 0 added"},
		{"enum: [1]", "enum: ['1']", "x enum changed: 1 removed, 1 added!", "x enum changed: 1 removed, 1 added!"},
		{"enum: [a]", "", "x enum removed!", "x enum added"},
		{"required: [a]", "", "x.a no longer required!", "x.a now required"},
		{"", "nullable: true", "x nullable added!", "x nullable removed"},
		{"default: secret", "default: other", "x default changed", "x default changed"},
		{"default: 9007199254740992", "default: 9007199254740993", "x default changed", "x default changed"},
		{"default: false", "", "x default removed", "x default added"},
		{"type: integer", "type: number", "x type changed from integer to number!", "x type changed from number to integer"},
		{"type: integer", "type: string", "x type changed from integer to string!", "x type changed from string to integer!"},
		{
			"type: string", "x-kubernetes-int-or-string: true",
			"x type changed from string to int-or-string!", "x type changed from int-or-string to string",
		},
		{"", "x-kubernetes-preserve-unknown-fields: true", "x preserve-unknown-fields added!", "x preserve-unknown-fields removed"},
		{"x-kubernetes-embedded-resource: true", "", "x embedded-resource removed!", "x embedded-resource added"},
		{"x-kubernetes-list-type: set", "x-kubernetes-list-type: atomic", "x list-type removed!", "x list-type added"},
		{"x-kubernetes-map-type: atomic", "", "x map-type removed", "x map-type added"},
		{
			"x-kubernetes-list-map-keys: [a]", "x-kubernetes-list-map-keys: [a, b]",
			"x list-map-keys changed: 0 removed, 1 added!", "x list-map-keys changed: 1 removed, 0 added",
		},
		{
			"x-kubernetes-validations: [{rule: a}, {rule: b}]", "x-kubernetes-validations: [{rule: b}]",
			"x CEL validation changed: 1 removed, 0 added!", "x CEL validation changed: 0 removed, 1 added",
		},
		{
			"x-kubernetes-validations: [{rule: a}]", "x-kubernetes-validations: [{rule: a || true}]",
			"x CEL validation changed: 1 removed, 1 added?", "x CEL validation changed: 1 removed, 1 added?",
		},
		{"allOf: [{maximum: 1}]", "", "x allOf removed!", "x allOf added"},
		{
			"anyOf: [{required: [a]}]", "anyOf: [{required: [a]}, {}]",
			"x anyOf changed: 0 removed, 1 added!", "x anyOf changed: 1 removed, 0 added",
		},
		{"oneOf: [{maximum: 1}, {maximum: 1}]", "oneOf: [{maximum: 1}]", "x oneOf changed?", "x oneOf changed?"},
		{"not: {enum: [root]}", "", "x not removed!", "x not added"},
		{"properties: {a: {type: string}}", "", "x.a field removed", "x.a field added"},
		{
			"x-kubernetes-preserve-unknown-fields: true, properties: {a: {maximum: 1}}", "x-kubernetes-preserve-unknown-fields: true",
			"x.a field removed!", "x.a field added",
		},
		{"items: {properties: {a: {maximum: 1}}}", "items: {properties: {a: {}}}", "x[].a maximum removed!", "x[].a maximum added"},
		{
			"additionalProperties: {type: string}", "additionalProperties: true",
			"x[*] type changed from string to any!", "x[*] type changed from any to string",
		},
		{"", "additionalProperties: {type: string}", "x additionalProperties added!", "x additionalProperties removed"},
		{"additionalProperties: false", "", "x additionalProperties: false removed!", "x additionalProperties: false added"},
		{"properties: {description: {type: string}}", "", "x.description field removed", "x.description field added"},

		{a: "description: a, title: b, example: c, externalDocs: {url: d}", b: "description: z"},
		{a: "enum: [a, b], required: [p, q]", b: "enum: [b, a], required: [q, p, p]"},
		{a: "default: {a: 1, b: [2.0]}, maximum: 1e3", b: "default: {b: [2], a: 1.0}, maximum: 1000"},
		{a: "nullable: false, minLength: 0, default: null, properties: {}, required: [], x-kubernetes-map-type: granular"},
		{a: "Maximum: 1"}, // the API server drops a misspelt key
		{a: "x-kubernetes-validations: [{rule: a, message: m}, {rule: b}]", b: "x-kubernetes-validations: [{rule: b}, {rule: a}]"},
		{a: "x-kubernetes-int-or-string: true", b: "x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]"},
		{
			a: "x-kubernetes-int-or-string: true, anyOf: [{maximum: 1}]",
			b: "x-kubernetes-int-or-string: true, anyOf: [{maximum: 1}], allOf: [{anyOf: [{type: integer}, {type: string}]}]",
		},
	} {
		a := definition(t, withRoot("{type: object, properties: {x: {"+c.a+"}}}"))
		b := definition(t, withRoot("{type: object, properties: {x: {"+c.b+"}}}"))
		for _, way := range []struct {
			from, to *Definition
			want     string
		}{{a, b, c.forward}, {b, a, c.back}, {a, b.SharedWith(a), c.forward}} {
			if got := strings.TrimPrefix(describe(Compare(way.from, way.to)), "schema v1 "); got != way.want {
				t.Errorf("between {%s} and {%s}: got %q, want %q", c.a, c.b, got, way.want)
			}
		}
	}
}

func TestChangesBeyondTheSchema(t *testing.T) {
	const strict, lax = "schema: {openAPIV3Schema: {maxProperties: 9}}", "schema: {openAPIV3Schema: {}}"
	v1 := func(extra string) string {
		return "{name: v1, served: true, storage: true, " + strict + ", " + extra + "}"
	}
	one := func(extra string) string { return "versions: [" + v1(extra) + "]" }
	two := func(second string) string { return "versions: [" + v1("") + ", {name: v2, " + second + "}]" }
	webhook := func(config string) string {
		return ", conversion: {strategy: Webhook, webhook: {clientConfig: {" + config + "}}}"
	}
	name := func(rules string) string {
		return withRoot("{properties: {metadata: {type: object, properties: {name: {" + rules + "}}}}}")
	}
	for _, c := range []struct{ from, to, want string }{
		{two("served: true, " + strict), two(strict), "versions v2 version no longer served"},
		{two("served: true, " + strict), one(""), "versions v2 version no longer served"},
		{one(""), two("served: true, " + strict), "versions v2 version now served"},
		{one(""), two("served: true, " + lax), "versions v2 version now served; versions v2 maxProperties removed, compared with v1!"},
		{one("") + webhook(""), two("served: true, "+lax) + webhook(""), "versions v2 version now served"},
		{one(""), two(lax), ""},
		{one(""), one("deprecated: true"), "versions v1 version deprecated"},
		{
			two("served: true, " + strict),
			"versions: [{name: v2, served: true, storage: true, " + strict + "}, {name: v1, served: true, " + strict + "}]",
			"versions storage version changed from v1 to v2",
		},
		{one("subresources: {status: {}}"), one(""), "versions v1 status subresource removed!"},
		{one(""), one("subresources: {scale: {specReplicasPath: .a}}"), "versions v1 scale subresource added"},
		{
			one("subresources: {scale: {specReplicasPath: .a}}"), one("subresources: {scale: {specReplicasPath: .b}}"),
			"versions v1 scale subresource changed",
		},
		{one("selectableFields: [{jsonPath: .a}]"), one(""), "versions v1 selectable fields changed"},
		{one(""), one("") + webhook("url: a"), "conversion conversion webhook added"},
		{one("") + webhook("url: a"), one("") + webhook("url: b"), "conversion conversion webhook changed"},
		{one(""), one("") + ", preserveUnknownFields: true", "schema preserveUnknownFields added!"},
		{name("maxLength: 8"), name(""), "schema v1 metadata.name maxLength removed!"},
		{name("maxLength: 8"), withRoot("{}"), "schema v1 metadata.name field removed!"},

		{one(""), one("additionalPrinterColumns: [{name: Age}], subresources: {}") + ", conversion: {strategy: None}", ""},
		{one("") + webhook("service: {name: a}"), one("") + webhook("service: {name: a, port: 443}, caBundle: YQ=="), ""},
		{withRoot("{}"), withRoot("{properties: {kind: {type: string}, metadata: {type: object}}}"), ""},
	} {
		if got := describe(Compare(definition(t, c.from), definition(t, c.to))); got != c.want {
			t.Errorf("from %s\nto %s:\ngot %q, want %q", c.from, c.to, got, c.want)
		}
	}
}

func TestPartialComparesOnlyWhatIsPublished(t *testing.T) {
	whole := definition(t, `conversion: {strategy: Webhook}, versions: [
	  {name: v0, schema: {openAPIV3Schema: {}}},
	  {name: v1, served: true, storage: true, deprecated: true, schema: {openAPIV3Schema: {properties: {
	    metadata: {type: object, properties: {name: {maxLength: 8}}},
	    template: {x-kubernetes-embedded-resource: true, maxProperties: 9}}}}}]`)
	partial := func(limit int) *Definition {
		schema, err := ParseSchema(toJSON(t, fmt.Sprintf(`properties: {
		  apiVersion: {type: string}, metadata: {allOf: [{$ref: meta}]},
		  template: {x-kubernetes-embedded-resource: true, maxProperties: %d, required: [kind, apiVersion],
		    properties: {kind: {type: string}, metadata: {allOf: [{$ref: meta}]}}}}`, limit)))
		if err != nil {
			t.Fatal(err)
		}
		return &Definition{Partial: true, Kind: "Widget", Namespaced: true, Versions: []Version{{Name: "v1", Served: true, Schema: schema}}}
	}
	if got := describe(Compare(whole, partial(9))); got != "" {
		t.Errorf("the published form differs from its CRD: %s", got)
	}
	if got, want := describe(Compare(whole, partial(10))), "schema v1 template maxProperties raised from 9 to 10!"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnEditSharesTheUntouchedSchemas(t *testing.T) {
	old := definition(t, withRoot("{properties: {spec: {maximum: 1}, status: {items: {type: string}}}}"))
	now := definition(t, withRoot("{properties: {spec: {maximum: 2}, status: {items: {type: string}}}}"))
	shared := now.SharedWith(old).Versions[0].Schema
	if shared.Fields["status"] != old.Versions[0].Schema.Fields["status"] {
		t.Error("an unchanged schema is held twice")
	}
	if diff := cmp.Diff(now.Versions[0].Schema, shared); diff != "" {
		t.Errorf("sharing changed the schema:\n%s", diff)
	}
}

func TestNestingIsLimited(t *testing.T) {
	nested := func(n int) []byte { return []byte(strings.Repeat(`{"items":`, n) + "{}" + strings.Repeat("}", n)) }
	if _, err := ParseSchema(nested(MaxDepth - 1)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := ParseSchema(nested(MaxDepth)); err == nil || !strings.Contains(err.Error(), "nested") {
		t.Errorf("beyond the limit: %v", err)
	}
	if _, err := ParseSchema([]byte(`{"pattern":"\"` + strings.Repeat("[", 1000) + `"}`)); err != nil {
		t.Errorf("brackets in a string were counted: %v", err)
	}
}

func FuzzCompare(f *testing.F) {
	f.Add(toJSON(f, head+withRoot("{properties: {a: {maximum: 1, enum: [1], items: {not: {}}}}}")+"}"),
		toJSON(f, head+withRoot("{properties: {a: {additionalProperties: true}, metadata: null}}")+"}"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		a, errA := Parse(first)
		b, errB := Parse(second)
		if errA != nil || errB != nil {
			return
		}
		if again, _ := Parse(first); len(Compare(a, again)) > 0 {
			t.Error("a definition differs from itself")
		}
		if plain, shared := describe(Compare(a, b)), describe(Compare(a, b.SharedWith(a))); plain != shared {
			t.Errorf("sharing turned %q into %q", plain, shared)
		}
	})
}
