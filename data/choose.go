package data

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/text/inputs"
)

var errOnlyModels = errors.New("its files belong to a run or a model, and are not data; name the files to read")

// choose returns those files of a folder or glob that are its data.
func (b *builder) choose(name string, listing inputs.Listing) ([]source, error) {
	for _, s := range listing.Skipped {
		if s.Repeat {
			b.skip(s.Path, SkipDuplicate, s.What)
		} else {
			b.skip(s.Path, SkipNotData, s.What)
		}
	}
	var sources []source
	for _, path := range b.dropModels(listing) {
		s := b.inspect(path)
		s.found = name
		if s.output != "" {
			b.skip(path, SkipModel, s.output)
		} else {
			sources = append(sources, b.forceTokens(s))
		}
	}
	if len(sources) == 0 {
		return nil, fmt.Errorf("%s: %w", name, errOnlyModels)
	}

	var unread error
	sources = b.drop(sources, func(s source) (SkipReason, string) {
		other, ok := errors.AsType[notDataError](s.readErr)
		if !ok {
			return "", ""
		}
		unread = cmp.Or(unread, fmt.Errorf(" (%s: %w)", s.path, other.error))
		return SkipNotData, other.what
	})
	sources = b.dropMetadata(listing.Root, sources, unread != nil)
	if slices.ContainsFunc(sources, func(s source) bool { return !s.headerless && !s.empty }) && b.options.Format != Tokens {
		sources = b.drop(sources, func(s source) (SkipReason, string) {
			if s.headerless {
				return SkipNotData, "a binary file; if it holds tokens, name it by itself"
			}
			return "", ""
		})
	}
	if len(sources) == 0 {
		return nil, fmt.Errorf("%s: none of its files is data%w", name, cmp.Or(unread, errors.New("; name the files to read")))
	}
	return b.chooseSplit(name, listing.Root, b.dropNotes(listing.Root, sources))
}

// dropModels returns the files that are not in the folder of a run or a model.
func (b *builder) dropModels(listing inputs.Listing) []string {
	known := map[string]bool{}
	var inModel func(folder string) bool
	inModel = func(folder string) bool {
		inside, ok := known[folder]
		if ok {
			return inside
		}
		inside = folder != listing.Root && folder != filepath.Dir(folder) && inModel(filepath.Dir(folder))
		if what := inputs.ModelFolder(folder); !inside && what != "" {
			b.skip(folder, SkipModel, what)
			inside = true
		}
		known[folder] = inside
		return inside
	}
	return slices.DeleteFunc(listing.Files, func(path string) bool { return inModel(filepath.Dir(path)) })
}

// forceTokens takes any binary file of an unknown kind for tokens, if that format was asked for.
func (b *builder) forceTokens(s source) source {
	if b.options.Format != Tokens || s.format == Tokens && s.readErr == nil && (!s.headerless || extension(s.path) == ".bin") {
		return s
	}
	in, err := openFile(b.ctx, s.path, nil)
	if err != nil {
		return s
	}
	defer in.close()
	s.format, s.headerless, s.readErr = Tokens, true, checkHeaderlessTokens(in, filekind.Of(in.head))
	return s
}

// dropMetadata leaves out what describes a data set. Among plain texts, a README is one more text.
func (b *builder) dropMetadata(root string, sources []source, someUnread bool) []source {
	roles := map[string]inputs.Role{}
	var rest []source
	var scripts int
	var hasCard, isDataSet bool
	for _, s := range sources {
		role := inputs.RoleOf(s.path)
		roles[s.path] = role
		switch role {
		case inputs.Data:
			rest = append(rest, s)
			isDataSet = isDataSet || s.format != Text && !s.empty && (!s.headerless || inputs.Split(root, s.path) != "")
		case inputs.Script:
			scripts++
		case inputs.Card:
			hasCard = true
			isDataSet = isDataSet || inputs.IsHubCard(s.path)
		case inputs.Description:
			isDataSet = true
		}
	}
	onlyTokens := len(rest) > 0 && !slices.ContainsFunc(rest, func(s source) bool { return s.format != Tokens })
	isDataSet = isDataSet || onlyTokens || hasSplits(root, rest) || len(rest)+scripts == 0 && someUnread
	return b.drop(sources, func(s source) (SkipReason, string) {
		const fewScripts = 2 // more are a corpus of code
		switch role := roles[s.path]; {
		case role == inputs.Description, role == inputs.Stray, role == inputs.Card && isDataSet,
			role == inputs.Settings && len(rest)+scripts > 0 && (isDataSet || s.readErr != nil || s.format != Text),
			role == inputs.Script && isDataSet && len(rest) > 0 && scripts <= fewScripts && (hasCard || onlyTokens || hasSplits(root, rest)):
			return SkipMetadata, string(role)
		}
		return "", ""
	})
}

// dropNotes leaves out texts beside records that come in several splits. Counted as data, one would merge them all.
func (b *builder) dropNotes(root string, sources []source) []source {
	isNote := func(s source) bool { return s.format == Text && inputs.Split(root, s.path) == "" }
	rest := slices.DeleteFunc(slices.Clone(sources), isNote)
	isHeldOut := func(s source) bool { return s.format != Text && s.format != Tokens && splitOf(root, s, true) != Train }
	if !hasSplits(root, rest) || !slices.ContainsFunc(rest, isHeldOut) {
		return sources
	}
	return b.drop(sources, func(s source) (SkipReason, string) {
		if isNote(s) {
			return SkipMetadata, "a text beside a data set's splits"
		}
		return "", ""
	})
}

// splitOf returns "" for a file that names none. Tokens beside text are made from its train split.
func splitOf(root string, s source, besideText bool) Split {
	split := Split(inputs.Split(root, s.path))
	if split == "" && s.format == Tokens && besideText {
		return Train
	}
	return split
}

func isText(s source) bool { return s.format != Tokens && !s.empty }

// hasSplits reports whether every file that is not empty names a split, and one names the train split.
func hasSplits(root string, sources []source) (train bool) {
	besideText := slices.ContainsFunc(sources, isText)
	for _, s := range sources {
		if !s.empty && splitOf(root, s, besideText) == "" {
			return false
		}
		train = train || Split(inputs.Split(root, s.path)) == Train
	}
	return train
}

func (b *builder) chooseSplit(name, root string, sources []source) ([]source, error) {
	if !hasSplits(root, sources) {
		return sources, nil
	}
	besideText, present := slices.ContainsFunc(sources, isText), map[Split]bool{}
	for i, s := range sources {
		sources[i].split = splitOf(root, s, besideText)
		present[sources[i].split] = present[sources[i].split] || !s.empty
	}
	choices := []Split{cmp.Or(b.options.Split, Train)}
	if choices[0] == Validation {
		choices = append(choices, Test, Train)
	}
	i := slices.IndexFunc(choices, func(split Split) bool { return present[split] })
	if i < 0 {
		return nil, fmt.Errorf("%s has no %s split, or only empty files of it; download it again, or name the files to read", name, choices[0])
	}
	return b.drop(sources, func(s source) (SkipReason, string) {
		if s.split != "" && s.split != choices[i] {
			return SkipOtherSplit, fmt.Sprintf("the %s split", s.split)
		}
		return "", ""
	}), nil
}
