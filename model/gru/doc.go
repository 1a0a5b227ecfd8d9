// Package gru has gated recurrent units, with optional attention scores (AUGRU).
//
// A [Cell] takes one step, a [Layer] runs a whole sequence as one fused operation, and a [Stack] has
// several layers, in one direction or both. All are ordinary modules of package nn:
//
//	layer, err := gru.NewLayer(inputs, width, gru.Options{ResetAfter: true})
//	...
//	err = nn.Init(layer, seed)
//	...
//	outputs, final := layer.Run(x, gru.Inputs{Lengths: lengths, Scores: scores})
//
// [LanguageModel] predicts tokens with a Stack. [LoadPyTorch] reads a torch.nn.GRU, and [Cell.Import]
// and [Cell.Export] exchange weights with PyTorch, Keras and ONNX.
//
// In the shapes below, T is the steps, B the batch's rows, I the input's size and H the state's.
// From the state h, the input x and the score a, which is 0 without attention, one step is
//
//	r  = f(x·Wr + br + h·Ur + er)             the reset gate
//	z  = f(x·Wz + bz + h·Uz + ez)             the update gate
//	c  = g(x·Wc + bc + (r⊙h)·Uc)              the candidate, where e is 0; or, with ResetAfter,
//	c  = g(x·Wc + bc + r⊙(h·Uc + ec))
//	u  = (1−a)·z
//	h′ = u⊙h + (1−u)⊙c
//
// So a score of 0 gives the plain cell, and a score of 1 replaces the state with the candidate.
package gru
