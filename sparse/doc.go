// Package sparse has linear layers that store only some of their weights, and spend time and memory on those alone.
//
// A sparse matrix is cut into blocks of one size, of which it stores some. Its density is the stored fraction.
// Single elements leave a model the most freedom; blocks of 16×16 multiply about as fast, value for value, as a
// dense matrix does.
//
// # Training
//
// [Linear] stands wherever nn.Linear does. nn.Init draws its pattern, nn.Save and nn.Load carry it, and its
// gradient and optimizer state exist only for stored values. [Sparsify] makes one from a dense layer, and
// [RigL] moves weights to better places as training goes on.
//
// # Products on plain slices
//
// A [Matrix] is a validated pattern with its values, made from [CSR], [CSC], [COO] or dense form, by [Prune], or by
// drawing from a [Distribution]. [NewPlan] chooses how to multiply by matrices of a given size and density, and
// [Weights] runs that plan's passes, for several independent groups, in float32 or [Half] storage.
//
// Results don't depend on the number of threads.
package sparse
