package llama

import "github.com/gradus-ml/gradus/model/internal/causal"

// GrowVocab makes room for added tokens: from and to are the tokenizer's sizes before and after. Their rows of the
// embedding and of the head start as the mean of the older tokens', also where they fit in a padded vocabulary.
// Those parameters are replaced, and stay tied or frozen if they were. Call it before making an optimizer or placing the model.
func (m *Model) GrowVocab(from, to int) error {
	config := m.config
	config.Vocab = max(config.Vocab, to)
	if err := config.Validate(); err != nil {
		return err
	}
	if err := causal.Grow(m.Tokens, m.Head, m.config.Vocab, from, to); err != nil {
		return err
	}
	m.config = config
	return nil
}
