package runstore

import (
	"fmt"
	"io"
	"maps"
	"slices"
)

const maxAttachmentsSize = 256 << 20

// Attach returns small files, such as a tokenizer's, in the form that [Contents] takes.
func Attach(files map[string][]byte) []File {
	var list []File
	for _, name := range slices.Sorted(maps.Keys(files)) {
		list = append(list, File{name, func(w io.Writer) error {
			_, err := w.Write(files[name])
			return err
		}})
	}
	return list
}

// CheckAttachments refuses files that a save could not hold, or not give back.
func CheckAttachments(files map[string][]byte) error {
	m, total := manifest{Files: []fileRecord{{Name: ModelFile}, {Name: OptimizerFile}}}, 0
	for _, name := range slices.Sorted(maps.Keys(files)) {
		m.Files, total = append(m.Files, fileRecord{Name: name}), total+len(files[name])
	}
	if total > maxAttachmentsSize {
		return errAttachmentsTooLarge
	}
	return m.check()
}

var errAttachmentsTooLarge = fmt.Errorf("the files beside the weights are larger than the limit of %d MiB", maxAttachmentsSize>>20)

// Attachments reads and checks all files but the weights and the optimizer's state. It returns nil if there are none.
func (s *Save) Attachments() (files map[string][]byte, err error) {
	left := int64(maxAttachmentsSize)
	for _, record := range s.records {
		if record.Name == ModelFile || record.Name == OptimizerFile {
			continue
		}
		if left -= record.Size; left < 0 {
			return nil, fmt.Errorf("%s: %w", s.Dir, errAttachmentsTooLarge)
		}
		r, err := s.Reader(record.Name)
		if err != nil {
			return nil, err
		}
		if files == nil {
			files = map[string][]byte{}
		}
		files[record.Name] = make([]byte, record.Size) // Opening has held the size to the file's.
		if _, err := io.ReadFull(r, files[record.Name]); err != nil {
			return nil, err
		}
	}
	return files, nil
}
