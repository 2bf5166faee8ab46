// convolution and convolution_backward, of one or two axes. A transposed convolution swaps the roles of x and y.
#pragma once

#include <ATen/native/ConvUtils.h>

#include "attempt.hpp"

namespace estoc::aten {

// A convolution of one axis runs as one of two, with a height of 1.
inline Tensor with_two_axes(const Tensor& images) { return images.dim() == 3 ? images.unsqueeze(2) : images; }

// What `suggest_memory_format` would say after `contiguous(format)`. With one channel or one pixel that copies nothing.
inline at::MemoryFormat suggested_once_in(at::MemoryFormat format, const Tensor& tensor) {
  return tensor.is_contiguous(format) ? tensor.suggest_memory_format() : format;
}

class Convolution {
 public:
  explicit Convolution(Attempt& attempt)
      : attempt_(attempt), arguments_(attempt.arguments), transposed_(arguments_.flag(Role::transposed)) {}

  Reason forward() {
    if (const Reason reason = check()) return reason;
    return run(transposed_ ? dgrad : fprop, x_, weight_, y_shape_, bias_);
  }

  Reason backward() {
    if (const Reason reason = check()) return reason;
    const Tensor& given = arguments_.tensor(Role::dy);
    if (given.scalar_type() != x_.scalar_type()) return reasons::types;
    const Tensor dy = with_two_axes(given);
    if (given.dim() != rank_ || dy.sizes() != y_shape_) return reasons::shapes;

    const c10::List<bool> wanted = arguments_[Role::output_mask].toBoolList();
    const Reason of_x = wanted[0] ? run(transposed_ ? fprop : dgrad, dy, weight_, x_.sizes()) : skip();
    if (of_x != nullptr && of_x != reasons::deferred) return of_x;  // the other's kernels must be found too
    const Reason of_weight =
        wanted[1] ? run(wgrad, transposed_ ? x_ : dy, transposed_ ? dy : x_, weight_.sizes()) : skip();
    if (of_x != nullptr || of_weight != nullptr) return of_x != nullptr ? of_x : of_weight;
    attempt_.results.push_back(wanted[2] ? dy.sum(at::IntArrayRef{0, 2, 3}) : Tensor());
    return nullptr;
  }

 private:
  using enum bridge::Operation;
  using Pair = std::int64_t[3];

  Reason check() {
    const Tensor &x = arguments_.tensor(Role::a), &weight = arguments_.tensor(Role::b);
    rank_ = weight.dim();
    if (rank_ == 5) return "a convolution of three axes";
    if (arguments_.has(Role::bias)) bias_ = arguments_.tensor(Role::bias);
    const at::ScalarType type = x.scalar_type();
    if (!is_float(type) || weight.scalar_type() != type || (bias_.defined() && bias_.scalar_type() != type))
      return reasons::types;
    if (x.numel() == 0 || weight.numel() == 0) return "an empty convolution";
    window_.groups = arguments_[Role::groups].toInt();
    if ((rank_ != 3 && rank_ != 4) || x.dim() != rank_ || !read(Role::stride, window_.stride, 1) ||
        !read(Role::padding, window_.padding, 0) || !read(Role::dilation, window_.dilation, 1) ||
        !read(Role::output_padding, output_padding_, 0))
      return reasons::shapes;
    if (arguments_.has(Role::cudnn_enabled) &&
        arguments_.flag(Role::cudnn_enabled) != at::globalContext().userEnabledCuDNN())
      return reasons::shapes;
    window_.rank = 2;
    std::ranges::copy(window_.padding, window_.padding_after);
    x_ = with_two_axes(x);
    weight_ = with_two_axes(weight);
    return ask_pytorch() && find_result_shape() ? nullptr : reasons::shapes;
  }

  bool read(Role role, Pair& pair, std::int64_t least) const {
    const at::DimVector values = arguments_[role].toDimVector();
    if (values.size() != 1 && std::ssize(values) != rank_ - 2) return false;
    pair[0] = rank_ == 3 ? least : values.front();
    pair[1] = values.back();
    return std::min(pair[0], pair[1]) >= least && std::max(pair[0], pair[1]) < 1 << 30;
  }

  // The kernel that PyTorch would run decides the results' memory format, on which compiled graphs rely.
  bool ask_pytorch() {
    using at::native::ConvBackend;
    const auto sizes = [](const Pair& pair) { return c10::fromIntArrayRefKnownNonNegative({pair, 2}); };
    // With one axis, PyTorch makes x contiguous first.
    const bool is_copied = rank_ == 3 && !x_.is_contiguous();
    const Tensor x = is_copied ? new_tensor(x_.sizes(), x_.scalar_type(), x_.device()) : x_;
    ConvBackend backend{};
    try {
      backend = at::native::select_conv_backend(x, weight_, bias_, sizes(window_.stride), sizes(window_.padding),
                                                sizes(window_.dilation), transposed_, sizes(output_padding_),
                                                window_.groups, std::nullopt);
    } catch (const c10::Error&) {
      return false;
    }
    format_ = at::native::_determine_backend_memory_format(x, weight_, backend);
    is_cudnn_ = backend == ConvBackend::Cudnn || backend == ConvBackend::CudnnTranspose;
    x_format_ = suggested_once_in(format_, x);
    if (x.scalar_type() != at::kFloat || backend == ConvBackend::CudaDepthwise2d) return true;
    if (x.is_cuda() && !is_cudnn_)
      uses_tf32_ = allows_tf32(at::Float32Op::MATMUL);
    else
      uses_tf32_ =
          arguments_.has(Role::allow_tf32) ? arguments_.flag(Role::allow_tf32) : allows_tf32(at::Float32Op::CONV);
    return true;
  }

  bool find_result_shape() {
    y_shape_ = {x_.size(0), transposed_ ? weight_.size(1) * window_.groups : weight_.size(0)};
    for (int axis = 0; axis < 2; ++axis) {
      const std::int64_t size = x_.size(axis + 2), stride = window_.stride[axis];
      const std::int64_t overhang = window_.dilation[axis] * (weight_.size(axis + 2) - 1) - 2 * window_.padding[axis];
      if (transposed_ ? output_padding_[axis] >= stride : size <= overhang) return false;
      y_shape_.push_back(transposed_ ? (size - 1) * stride + overhang + 1 + output_padding_[axis]
                                     : (size - overhang - 1) / stride + 1);
    }
    return y_shape_[2] > 0 && y_shape_[3] > 0;
  }

  // Each of cuDNN's passes decides anew, from its two operands as PyTorch has prepared them.
  [[nodiscard]] at::MemoryFormat format_of_pass(const Tensor& a, const Tensor& b) const {
    using enum at::MemoryFormat;
    if (!is_cudnn_ || a.scalar_type() == at::kDouble) return format_;
    const auto format_of = [&](const Tensor& operand) {
      if (&operand == &weight_) return suggested_once_in(format_, weight_);
      return &operand == &x_ || !transposed_ ? x_format_ : suggested_once_in(x_format_, operand);
    };
    return format_of(a) == ChannelsLast || format_of(b) == ChannelsLast ? ChannelsLast : Contiguous;
  }

  Reason run(bridge::Operation pass, const Tensor& a, const Tensor& b, at::IntArrayRef shape, const Tensor& bias = {}) {
    const Tensor d = new_tensor(shape, a.scalar_type(), attempt_.device, format_of_pass(a, b));
    bridge::Call call{
        .operation = pass, .a = input_array(a), .b = input_array(b), .d = output_array(d), .window = window_};
    if (bias.defined()) call.bias = input_array(bias);
    attempt_.choose_math(call, uses_tf32_);
    attempt_.results.push_back(rank_ == 3 ? d.squeeze(2) : d);
    return attempt_.run(call);
  }

  Reason skip() {
    attempt_.results.emplace_back();
    return nullptr;
  }

  Attempt& attempt_;
  const Arguments& arguments_;
  bool transposed_, is_cudnn_ = false, uses_tf32_ = false;
  std::int64_t rank_ = 0;
  Tensor x_, weight_, bias_;
  bridge::Window window_{};
  Pair output_padding_{};
  at::DimVector y_shape_;
  at::MemoryFormat format_ = at::MemoryFormat::Contiguous, x_format_ = format_;
};

inline Reason convolution(Attempt& attempt) { return Convolution(attempt).forward(); }
inline Reason convolution_backward(Attempt& attempt) { return Convolution(attempt).backward(); }

}  // namespace estoc::aten
