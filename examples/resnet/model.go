package main

import (
	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/nn"
)

// ResNet is ResNet-18. Its fields have the names of timm's and torchvision's weights.
type ResNet struct {
	Conv1                          *nn.Conv2d
	BN1                            *nn.BatchNorm
	Layer1, Layer2, Layer3, Layer4 nn.Sequential
	FC                             *nn.Linear
}

// NewResNet returns a model whose first layer has width channels. The published weights have 64.
func NewResNet(width, classes int) *ResNet {
	layer := func(in, out, stride int) nn.Sequential {
		return nn.Sequential{newBlock(in, out, stride), newBlock(out, out, 1)}
	}
	return &ResNet{
		Conv1:  newConv(3, width, 7, 2),
		BN1:    nn.NewBatchNorm(width),
		Layer1: layer(width, width, 1),
		Layer2: layer(width, 2*width, 2),
		Layer3: layer(2*width, 4*width, 2),
		Layer4: layer(4*width, 8*width, 2),
		FC:     nn.NewLinear(8*width, classes),
	}
}

// Forward maps images [batch, 3, height, width] to logits [batch, classes].
func (m *ResNet) Forward(x *autograd.Var) *autograd.Var {
	x = x.Scope(m, m.stem)
	for _, layer := range []nn.Sequential{m.Layer1, m.Layer2, m.Layer3, m.Layer4} {
		x = layer.Forward(x)
	}
	return m.FC.Forward(x.AdaptiveAvgPool(1, 1).Reshape(x.Dim(0), x.Dim(1)))
}

func (m *ResNet) stem(x *autograd.Var) *autograd.Var {
	x = m.BN1.Forward(m.Conv1.Forward(x)).ReLU()
	return x.MaxPool(autograd.PoolOptions{Size: []int{3, 3}, Stride: []int{2}, Padding: []int{1}})
}

// Loss is the mean cross-entropy of the labels [batch].
func (m *ResNet) Loss(images, labels *autograd.Var) *autograd.Var {
	return m.Forward(images).CrossEntropy(labels)
}

// Block adds two convolutions of its input to that input.
type Block struct {
	Conv1      *nn.Conv2d
	BN1        *nn.BatchNorm
	Conv2      *nn.Conv2d
	BN2        *nn.BatchNorm
	Downsample nn.Sequential // empty where the shape stays the same
}

func newBlock(in, out, stride int) *Block {
	b := &Block{Conv1: newConv(in, out, 3, stride), BN1: nn.NewBatchNorm(out), Conv2: newConv(out, out, 3, 1), BN2: nn.NewBatchNorm(out)}
	if stride != 1 {
		b.Downsample = nn.Sequential{newConv(in, out, 1, stride), nn.NewBatchNorm(out)}
	}
	return b
}

// Forward implements nn.Layer.
func (b *Block) Forward(x *autograd.Var) *autograd.Var {
	y := b.BN1.Forward(b.Conv1.Forward(x)).ReLU()
	return b.BN2.Forward(b.Conv2.Forward(y)).Add(b.Downsample.Forward(x)).ReLU()
}

func newConv(in, out, kernel, stride int) *nn.Conv2d {
	conv := nn.NewConv2d(in, out, kernel, kernel, autograd.ConvOptions{Stride: []int{stride}, Padding: []int{kernel / 2}})
	conv.Bias = nil // The normalization that follows would cancel it.
	return conv
}
