package runstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"strings"
)

const (
	maxManifestSize = 4 << 20
	maxNesting      = 64
	maxFiles        = 1024
	maxNameLength   = 100
)

// envelope is manifest.json. The checksum is that of Save without white space.
type envelope struct {
	formatHeader
	Checksum string          `json:"crc32c"`
	Save     json.RawMessage `json:"save"`
}

type manifest struct {
	Step     int             `json:"step"`
	Model    json.RawMessage `json:"model,omitempty"`
	Settings json.RawMessage `json:"settings,omitempty"`
	State    json.RawMessage `json:"state,omitempty"`
	ValLoss  *float64        `json:"val_loss,omitempty"` // marks a run's best weights
	Files    []fileRecord    `json:"files"`
}

type fileRecord struct {
	Name     string `json:"name"`
	Size     int64  `json:"size"`
	Checksum string `json:"crc32c"`
}

// checksum is a running CRC-32C, which processors compute faster than disks deliver.
type checksum uint32

func (c *checksum) add(p []byte) {
	*c = checksum(crc32.Update(uint32(*c), crc32.MakeTable(crc32.Castagnoli), p))
}

func (c checksum) String() string { return fmt.Sprintf("%08x", uint32(c)) }

func (m manifest) encode() ([]byte, error) {
	body, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	var sum checksum
	sum.add(body)
	text, err := json.MarshalIndent(envelope{formatHeader{saveFormat, Version}, sum.String(), body}, "", "  ")
	if err != nil {
		return nil, err
	}
	text = append(text, '\n')
	if _, err := decodeManifest("", text); err != nil { // never write what we would not read
		return nil, fmt.Errorf("%s: %w", manifestFile, err)
	}
	return text, nil
}

func decodeManifest(dir string, text []byte) (manifest, error) {
	var (
		e    envelope
		m    manifest
		body bytes.Buffer
		sum  checksum
	)
	if len(text) > maxManifestSize {
		return m, errTooLarge
	}
	if nesting(text) > maxNesting {
		return m, fmt.Errorf("nested deeper than the limit of %d", maxNesting)
	}
	err := json.Unmarshal(text, &e)
	switch {
	case e.Format == saveFormat && e.Version > Version:
		return m, &versionError{dir, e.Version}
	case err != nil:
		return m, fmt.Errorf("not valid: %w", err)
	case e.Format != saveFormat || e.Version < 1 || json.Compact(&body, e.Save) != nil:
		return m, errors.New("not the manifest of a save")
	}
	sum.add(body.Bytes())
	if sum.String() != e.Checksum {
		return m, errChecksum
	}
	if err := json.Unmarshal(body.Bytes(), &m); err != nil {
		return m, fmt.Errorf("not valid: %w", err)
	}
	return m, m.check()
}

var errChecksum = errors.New("its checksum does not match")

func (m manifest) check() error {
	if m.Step < 0 {
		return fmt.Errorf("the step is %d", m.Step)
	}
	if len(m.Files) > maxFiles {
		return fmt.Errorf("%d files are more than the limit of %d", len(m.Files), maxFiles)
	}
	seen := map[string]bool{manifestFile: true}
	for _, f := range m.Files {
		if !plainName(f.Name) || seen[f.Name] {
			return fmt.Errorf("a file may not be called %.100q", f.Name)
		}
		seen[f.Name] = true
	}
	return nil
}

// plainName keeps files inside their save, and their names the same on every system.
func plainName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789._-"
	return filepath.IsLocal(name) && len(name) <= maxNameLength && name[0] != '.' && strings.Trim(name, allowed) == ""
}

// nesting returns the greatest depth of brackets in JSON text.
func nesting(text []byte) int {
	depth, deepest, quoted := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
			deepest = max(deepest, depth)
		case c == '}' || c == ']':
			depth--
		}
	}
	return deepest
}
