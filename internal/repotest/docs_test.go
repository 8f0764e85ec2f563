package repotest

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/bulkhead/bulkhead/graph"
)

func filesEndingIn(t *testing.T, suffix string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, suffix) {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("no %s files: %v", suffix, err)
	}
	return files
}

func blocks(text, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// Each paragraph of a Go snippet is quoted from code that is compiled.
func TestGoSnippetsAreRealCode(t *testing.T) {
	var code strings.Builder
	for _, source := range filesEndingIn(t, ".go") {
		code.WriteString(squeeze(source) + "\n")
	}
	for path, text := range filesEndingIn(t, ".md") {
		for _, snippet := range blocks(text, "go") {
			for paragraph := range strings.SplitSeq(snippet, "\n\n") {
				if !strings.Contains(code.String(), squeeze(paragraph)) {
					t.Errorf("%s: no Go file has:\n%s", path, paragraph)
				}
			}
		}
	}
}

func TestGraphSnippetsCompile(t *testing.T) {
	for path, text := range filesEndingIn(t, ".md") {
		for _, snippet := range blocks(text, "yaml") {
			if !strings.Contains("\n"+snippet, "\nresources:") {
				continue
			}
			spec, err := graph.Parse(path, []byte(snippet))
			if err == nil {
				_, err = graph.Compile(t.Context(), spec, graph.Options{})
			}
			if err != nil {
				t.Error(err)
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([\w./-]+)(#[\w-]+)?\)`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	for path, text := range filesEndingIn(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), match[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
