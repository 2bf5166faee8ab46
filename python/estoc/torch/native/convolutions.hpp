// convolution and convolution_backward, of one to three axes. A transposed convolution swaps the roles of x and y.
#pragma once

#include <ATen/native/ConvUtils.h>

#include "attempt.hpp"

namespace estoc::aten {

// A convolution of one axis runs as one of two, with a height of 1.
inline Tensor with_height(const Tensor& images) { return images.dim() == 3 ? images.unsqueeze(2) : images; }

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
    bridge::Call call = add_pass(transposed_ ? dgrad : fprop, x_, weight_, y_shape_);
    if (bias_.defined()) call.bias = input_array(bias_);
    return attempt_.run(call);
  }

  Reason backward() {
    if (const Reason reason = check()) return reason;
    const Tensor& given = arguments_.tensor(Role::dy);
    if (given.scalar_type() != x_.scalar_type()) return reasons::types;
    const Tensor dy = with_height(given);
    if (given.dim() != rank_ || dy.sizes() != y_shape_) return reasons::shapes;

    const c10::List<bool> wanted = arguments_[Role::output_mask].toBoolList();
    c10::SmallVector<bridge::Call, 2> calls;
    if (wanted[0])
      calls.push_back(add_pass(transposed_ ? fprop : dgrad, dy, weight_, x_.sizes()));
    else
      attempt_.results.emplace_back();
    if (wanted[1])
      calls.push_back(add_pass(wgrad, transposed_ ? x_ : dy, transposed_ ? dy : x_, weight_.sizes()));
    else
      attempt_.results.emplace_back();
    if (const Reason reason = calls.empty() ? nullptr : attempt_.run(calls)) return reason;
    constexpr std::int64_t all_but_channels[] = {0, 2, 3, 4};
    const at::IntArrayRef summed(all_but_channels, window_.rank + 1);
    attempt_.results.push_back(wanted[2] ? dy.sum(summed) : Tensor());
    return nullptr;
  }

 private:
  using enum bridge::Operation;
  using PerAxis = std::int64_t[3];

  Reason check() {
    const Tensor &x = arguments_.tensor(Role::a), &weight = arguments_.tensor(Role::b);
    rank_ = weight.dim();
    if (arguments_.has(Role::bias)) bias_ = arguments_.tensor(Role::bias);
    const at::ScalarType type = x.scalar_type();
    if (!is_float(type) || weight.scalar_type() != type || (bias_.defined() && bias_.scalar_type() != type))
      return reasons::types;
    if (x.numel() == 0 || weight.numel() == 0) return "an empty convolution";
    window_.groups = arguments_[Role::groups].toInt();
    window_.rank = rank_ == 5 ? 3 : 2;
    if (rank_ < 3 || rank_ > 5 || x.dim() != rank_ || !read(Role::stride, window_.stride, 1) ||
        !read(Role::padding, window_.padding, 0) || !read(Role::dilation, window_.dilation, 1) ||
        !read(Role::output_padding, output_padding_, 0))
      return reasons::shapes;
    if (arguments_.has(Role::cudnn_enabled) &&
        arguments_.flag(Role::cudnn_enabled) != at::globalContext().userEnabledCuDNN())
      return reasons::shapes;
    x_ = with_height(x);
    weight_ = with_height(weight);
    return ask_pytorch() && find_result_shape() ? nullptr : reasons::shapes;
  }

  bool read(Role role, PerAxis& axes, std::int64_t least) const {
    const at::DimVector values = arguments_[role].toDimVector();
    if (values.size() != 1 && std::ssize(values) != rank_ - 2) return false;
    for (int axis = 0; axis < window_.rank; ++axis) axes[axis] = values[values.size() == 1 ? 0 : axis];
    if (rank_ == 3) axes[0] = least;
    return std::ranges::all_of(values, [&](std::int64_t value) { return value >= least && value < 1 << 30; });
  }

  // The kernel that PyTorch would run decides the results' memory format, on which compiled graphs rely.
  bool ask_pytorch() {
    using at::native::ConvBackend;
    const auto sizes = [&](const PerAxis& axes) {
      return c10::fromIntArrayRefKnownNonNegative({axes, std::size_t(window_.rank)});
    };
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
    const bool is_depthwise = backend == ConvBackend::CudaDepthwise2d || backend == ConvBackend::CudaDepthwise3d;
    if (x.scalar_type() != at::kFloat || is_depthwise) return true;
    if (x.is_cuda() && !is_cudnn_)
      uses_tf32_ = allows_tf32(at::Float32Op::MATMUL);
    else
      uses_tf32_ =
          arguments_.has(Role::allow_tf32) ? arguments_.flag(Role::allow_tf32) : allows_tf32(at::Float32Op::CONV);
    return true;
  }

  bool find_result_shape() {
    y_shape_ = {x_.size(0), transposed_ ? weight_.size(1) * window_.groups : weight_.size(0)};
    for (int axis = 0; axis < window_.rank; ++axis) {
      const std::int64_t size = x_.size(axis + 2), stride = window_.stride[axis], dilation = window_.dilation[axis];
      const std::int64_t overhang = dilation * (weight_.size(axis + 2) - 1) - 2 * window_.padding[axis];
      const std::int64_t extra = transposed_ ? output_padding_[axis] : 0;
      if (transposed_ ? extra >= std::max(stride, dilation) : size <= overhang) return false;
      y_shape_.push_back(transposed_ ? (size - 1) * stride + overhang + 1 + extra : (size - overhang - 1) / stride + 1);
      if (y_shape_.back() < 1) return false;
      // Each stride of output padding would add a window.
      window_.padding_after[axis] = window_.padding[axis] - extra / stride * stride;
    }
    return true;
  }

  // Each of cuDNN's passes decides anew, from its two operands as PyTorch has prepared them.
  [[nodiscard]] at::MemoryFormat format_of_pass(const Tensor& a, const Tensor& b) const {
    using enum at::MemoryFormat;
    if (!is_cudnn_ || a.scalar_type() == at::kDouble) return format_;
    const auto format_of = [&](const Tensor& operand) {
      if (&operand == &weight_) return suggested_once_in(format_, weight_);
      return &operand == &x_ || !transposed_ ? x_format_ : suggested_once_in(x_format_, operand);
    };
    return format_of(a) != Contiguous ? format_of(a) : format_of(b);
  }

  // Adds a new result, and returns the call that will write it.
  bridge::Call add_pass(bridge::Operation pass, const Tensor& a, const Tensor& b, at::IntArrayRef shape) {
    const Tensor d = new_tensor(shape, a.scalar_type(), attempt_.device, format_of_pass(a, b));
    bridge::Call call{
        .operation = pass, .a = input_array(a), .b = input_array(b), .d = output_array(d), .window = window_};
    attempt_.choose_math(call, uses_tf32_);
    attempt_.results.push_back(rank_ == 3 ? d.squeeze(2) : d);
    return call;
  }

  Attempt& attempt_;
  const Arguments& arguments_;
  bool transposed_, is_cudnn_ = false, uses_tf32_ = false;
  std::int64_t rank_ = 0;
  Tensor x_, weight_, bias_;
  bridge::Window window_{};
  PerAxis output_padding_{};
  at::DimVector y_shape_;
  at::MemoryFormat format_ = at::MemoryFormat::Contiguous, x_format_ = format_;
};

inline Reason convolution(Attempt& attempt) { return Convolution(attempt).forward(); }
inline Reason convolution_backward(Attempt& attempt) { return Convolution(attempt).backward(); }

}  // namespace estoc::aten
