// Command incidents prints the scoreboard from the records that the incident tests left in a folder.
// It fails if a case is absent, failed or was caught late.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/stalewatch/stalewatch/e2e/internal/incident"
)

const begin, end = "<!-- begin scoreboard -->\n", "<!-- end scoreboard -->\n"

func main() {
	log.SetFlags(0)
	page := flag.String("update", "", "a Markdown page whose scoreboard to replace")
	flag.Parse()
	records, err := incident.Load(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	table, misses := incident.Scoreboard(records)
	fmt.Print("\n", table)
	if *page != "" {
		if err := update(*page, table); err != nil {
			log.Fatal(err)
		}
	}
	if misses != nil {
		log.Fatal("\n", misses)
	}
}

func update(page, table string) error {
	content, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(content), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s lacks the lines %q and %q", page, begin, end)
	}
	return os.WriteFile(page, []byte(before+begin+table+end+after), 0o644)
}
