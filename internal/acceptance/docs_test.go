package acceptance

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// readAll returns the text of every file in the repository that has the extension.
func readAll(t *testing.T, extension string) map[string]string {
	files, root := map[string]string{}, os.DirFS("../..")
	err := fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != "." && strings.HasPrefix(d.Name(), "."):
			return fs.SkipDir
		case path.Ext(name) == extension:
			text, err := fs.ReadFile(root, name)
			files[name] = string(text)
			return err
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("%d files end in %s: %v", len(files), extension, err)
	}
	return files
}

func TestGoSnippetsAreTakenFromCompiledCode(t *testing.T) {
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var sources []string
	for _, source := range readAll(t, ".go") {
		sources = append(sources, squeeze(source))
	}
	snippet, snippets := regexp.MustCompile("(?s)```go\r?\n(.*?)```"), 0
	for name, page := range readAll(t, ".md") {
		for _, match := range snippet.FindAllStringSubmatch(page, -1) {
			code := squeeze(match[1])
			if snippets++; !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, code) }) {
				t.Errorf("%s has code that no Go file has:\n%s", name, match[1])
			}
		}
	}
	if snippets == 0 {
		t.Error("no snippet was found")
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\[[^]]+\]\(([^):#]*[./][^):#]*)?(?:#([^)]*))?\)`)
	pages := readAll(t, ".md")
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			target, anchor := name, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(name), match[1])
			}
			if _, err := os.Stat(path.Join("../..", target)); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if anchor != "" && !slices.Contains(anchorsOf(pages[target]), anchor) {
				t.Errorf("%s: %s has no heading for #%s", name, target, anchor)
			}
		}
	}
}

var (
	heading     = regexp.MustCompile(`(?m)^#+ (.*?)\r?$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// anchorsOf returns the names that GitHub gives a page's headings.
func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestTheManualStaysShort(t *testing.T) {
	const mostOnAPage, mostInAll = 1500, 18_000
	total := 0
	for name, page := range readAll(t, ".md") {
		if name != "README.md" && path.Dir(name) != "docs" {
			continue
		}
		words := len(strings.Fields(page))
		if total += words; words > mostOnAPage {
			t.Errorf("%s has %d words", name, words)
		}
	}
	if total > mostInAll {
		t.Errorf("the manual has %d words", total)
	}
}
