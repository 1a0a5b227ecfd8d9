package trainjob

import (
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/llmc"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// llmcCheckpoint is what llm.c's CPU trainer starts from.
const llmcCheckpoint = "gpt2_124M.bin"

// llmcData returns the token files that llm.c's CPU trainer would read in this folder, if any.
func llmcData() (train, validation []string) {
	for _, stem := range []string{"dev/data/tinyshakespeare/tiny_shakespeare", "dev/data/tinystories/TinyStories"} {
		if disk.Exists(stem+"_train.bin") && disk.Exists(stem+"_val.bin") {
			return []string{stem + "_train.bin"}, []string{stem + "_val.bin"}
		}
	}
	return nil, nil
}

// llmcDepth knows llm.c's names for a new model, such as d12. A file of that name wins.
func llmcDepth(name string) (llmc.Shape, bool) {
	sizes, ok := map[string][3]int{
		"d6": {6, 384, 6}, "d12": {12, 768, 12}, "d24": {24, 1024, 16}, "d36": {36, 1280, 20},
		"d48": {48, 1600, 25}, "d60": {60, 1920, 30}, "d72": {72, 2880, 30}, "d84": {84, 3456, 36},
	}[strings.TrimPrefix(name, "gpt2:")]
	return llmc.Shape{Layers: sizes[0], Width: sizes[1], Heads: sizes[2], Vocab: 50257, Context: 1024}, ok && !disk.Exists(name)
}

// newerThanLLMC reports whether a model is a pretrained kind that llm.c does not have.
func newerThanLLMC(r arch.Recipe) bool {
	_, published := r.Config.(arch.HuggingFace)
	_, known := r.Config.(arch.LLMC)
	return published && !known
}
