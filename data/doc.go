// Package data turns files into batches of tokens.
//
// [Open] reads text, records (JSON, CSV or Parquet) and token files into a [Corpus]: one long
// sequence of token ids, with an end-of-text id, and BOS if the model has one, before each document.
// A corpus stays on disk, so it may be far larger than memory.
//
// A corpus is cut into [Rows] of one length, which come in a fixed order: [Corpus.Shuffled] for
// training, [Corpus.InOrder] for evaluation, or [Corpus.LLMC] to follow llm.c. A batch is a run of
// consecutive rows, and a row depends on its number alone. So a place in training is one integer,
// and the same rows are seen however they are divided between batches and replicas.
//
//	corpus, err := data.Open(ctx, []string{"books/"}, data.Options{})
//	...
//	defer corpus.Close()
//	rows, err := corpus.Shuffled(64, seed)
//	...
//	batches, readErr := rows.Batches(0, 4, steps)
//	for x, y := range batches {
//		// x and y are int32 tensors of shape [4, 64]; y is x one token later.
//	}
//	return readErr()
//
// [OpenAny] also reads conversations, as [Examples]. Those are packed whole into [ExampleRows], whose
// targets are the answers.
package data
