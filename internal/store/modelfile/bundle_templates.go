package modelfile

import (
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// A model's named templates, such as tool_use, lie in a folder of their own. A save has no folders,
// so in a bundle their names have a dot for the slash.
const templatePrefix = huggingface.TemplatesDir + "."

const maxTemplates, maxTemplateSize = 32, 1 << 20

var templatePattern = regexp.MustCompile(`^[a-z0-9_.-]{1,60}\.jinja$`)

// addTemplates adds a folder's named templates to files.
func addTemplates(files hftokenizer.Files, folder fs.FS) error {
	paths, _ := fs.Glob(folder, huggingface.TemplatesDir+"/[^.]*.jinja") // The pattern is valid.
	if len(paths) > maxTemplates {
		return fmt.Errorf("%s: it has more than the limit of %d templates; remove some", huggingface.TemplatesDir, maxTemplates)
	}
	for _, path := range paths {
		name := strings.TrimPrefix(path, huggingface.TemplatesDir+"/")
		data, err := hftokenizer.ReadFile(folder, path)
		switch {
		case !templatePattern.MatchString(name):
			return fmt.Errorf("%.100q: a template's name may have 60 lower-case letters, digits, '.', '_' and '-'; rename it", path)
		case err != nil:
			return fmt.Errorf("%s: %w", path, disk.Cause(err))
		case len(data) > maxTemplateSize:
			return fmt.Errorf("%s: it is larger than the limit of %d MiB; check that it is the right file", path, maxTemplateSize>>20)
		}
		files[templatePrefix+name] = data
	}
	return nil
}

// pathInFolder returns where a bundle's file lies in a Hugging Face folder.
func pathInFolder(name string) string {
	if template, ok := strings.CutPrefix(name, templatePrefix); ok && templatePattern.MatchString(template) {
		return huggingface.TemplatesDir + "/" + template
	}
	return name
}
