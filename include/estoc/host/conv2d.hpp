// The convolution of two axes from plain C++.
#pragma once

#include <estoc/host/conv.hpp>

namespace estoc {

// ConvCall for arrays of four dimensions, with the same padding on both sides.
struct Conv2dCall {
  ConvPass pass = ConvPass::fprop;
  Tensor a{}, b{};
  std::optional<Tensor> c{};
  Tensor d{};
  HeightWidth stride = 1, padding = 0, dilation = 1;
  i64 groups = 1;
  ConvLayout layout = ConvLayout::nchw;
  double alpha = 1;
  std::optional<double> beta{};
  std::optional<Tensor> bias{};
  Activation activation = Activation::identity;
  double slope = 0.01;
  Scale scale_a = 1.0, scale_b = 1.0, scale_d = 1.0;
  Math math = Math::exact;
  Config config{};
  std::string_view device{};
  std::function<void*(std::size_t bytes)> allocate_workspace{};
  const detail::TracedEpilogue* traced = nullptr;  // for the Python package only
  bool batch_invariant = false;
};

// With GPU arrays this only queues work on `stream`, a CUstream or cudaStream_t. With host arrays it also waits.
void conv2d(const Conv2dCall& call, void* stream = nullptr);

// Compiles and launches nothing.
Explanation explain_conv2d(const Conv2dCall& call);

}  // namespace estoc
