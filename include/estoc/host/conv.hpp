// Convolutions of one to three axes from plain C++. The library plans them, and compiles their kernels on first use.
#pragma once

#include <estoc/host/gemm.hpp>
#include <estoc/spec/conv_parameters.hpp>

namespace estoc {

// d = scale_d * activation(alpha * scale_a * scale_b * convolution + beta * c + bias), with no flip of the filter. Name
// the fields that you set; those that GemmCall has too mean the same here.
//
//   pass    a    b    d
//   fprop   x    w    y
//   dgrad   dy   w    dx
//   wgrad   dy   x    dw
struct ConvCall {
  ConvPass pass = ConvPass::fprop;
  Tensor a{}, b{};
  std::optional<Tensor> c{};
  Tensor d{};
  PerAxis stride = 1, padding = 0;
  PerAxis padding_after{};  // if it is left out, `padding` is added on both sides
  PerAxis dilation = 1;
  PerAxis output_padding = 0;  // for `conv_transpose` only
  i64 groups = 1;
  ConvLayout layout = ConvLayout::nchw;
  double alpha = 1;
  std::optional<double> beta{};
  std::optional<Tensor> bias{};  // one value for each channel of d
  Activation activation = Activation::identity;
  double slope = 0.01;
  // Numbers, or f32 arrays of one element. `scale_b` may instead have one value for each channel of d.
  Scale scale_a = 1.0, scale_b = 1.0, scale_d = 1.0;
  Math math = Math::exact;
  Config config{};
  std::string_view device{};
  std::function<void*(std::size_t bytes)> allocate_workspace{};
  const detail::TracedEpilogue* traced = nullptr;  // for the Python package only
  // An image's bits do not depend on the other images or on their count. Not for wgrad, which sums over them.
  bool batch_invariant = false;
};

// With GPU arrays this only queues work on `stream`, a CUstream or cudaStream_t. With host arrays it also waits.
void conv(const ConvCall& call, void* stream = nullptr);

// As PyTorch defines it: a is x, b is w (C, K / groups, ...) and d is y. `pass` must be left out.
void conv_transpose(const ConvCall& call, void* stream = nullptr);

// These compile and launch nothing.
Explanation explain_conv(const ConvCall& call);
Explanation explain_conv_transpose(const ConvCall& call);

}  // namespace estoc
