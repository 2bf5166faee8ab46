// How CUTLASS describes a convolution.
#pragma once

#include <estoc_compat/coord.hpp>

namespace cutlass {
namespace conv {

enum class Operator { kFprop, kDgrad, kWgrad };
enum class Mode { kCrossCorrelation, kConvolution };
enum class IteratorAlgorithm { kAnalytic, kOptimized, kFixedChannels, kFewChannels };
enum class StrideSupport { kStrided, kUnity };
enum class SplitKMode { kNone, kSerial, kParallel };
enum class GroupMode { kNone, kSingleGroup, kMultipleGroup };

// The images are N x H x W x C, the filters K x R x S x C / groups, and the output N x P x Q x K. Of a `padding`,
// the parts are the top, the bottom, the left and the right.
struct Conv2dProblemSize {
  int N = 0, H = 0, W = 0, C = 0, P = 0, Q = 0, K = 0, R = 0, S = 0;
  int pad_h = 0, pad_w = 0, stride_h = 1, stride_w = 1, dilation_h = 1, dilation_w = 1;
  Mode mode = Mode::kConvolution;
  int split_k_slices = 1, groups = 1;

  Conv2dProblemSize() = default;
  Conv2dProblemSize(Tensor4DCoord input, Tensor4DCoord filter, Tensor4DCoord padding, MatrixCoord stride,
                    MatrixCoord dilation, Tensor4DCoord output, Mode filter_mode = Mode::kCrossCorrelation,
                    int slices = 1, int group_count = 1)
      : N(input.n()),
        H(input.h()),
        W(input.w()),
        C(input.c()),
        P(output.h()),
        Q(output.w()),
        K(filter.n()),
        R(filter.h()),
        S(filter.w()),
        pad_h(padding[0]),
        pad_w(padding[2]),
        stride_h(stride[0]),
        stride_w(stride[1]),
        dilation_h(dilation[0]),
        dilation_w(dilation[1]),
        mode(filter_mode),
        split_k_slices(slices),
        groups(group_count) {}
  Conv2dProblemSize(Tensor4DCoord input, Tensor4DCoord filter, Tensor4DCoord padding, MatrixCoord stride,
                    MatrixCoord dilation, Mode filter_mode = Mode::kCrossCorrelation, int slices = 1,
                    int group_count = 1)
      : Conv2dProblemSize(input, filter, padding, stride, dilation, Tensor4DCoord(), filter_mode, slices, group_count) {
    P = outputs(H + padding[0] + padding[1], R, stride_h, dilation_h);
    Q = outputs(W + padding[2] + padding[3], S, stride_w, dilation_w);
  }
  Conv2dProblemSize(Tensor4DCoord input, Tensor4DCoord filter, Tensor4DCoord output,
                    Mode filter_mode = Mode::kCrossCorrelation, int slices = 1, int group_count = 1)
      : Conv2dProblemSize(input, filter, {filter.h() / 2, 0, filter.w() / 2, 0}, {1, 1}, {1, 1}, output, filter_mode,
                          slices, group_count) {}
  Conv2dProblemSize(int n, int h, int w, int c, int p, int q, int k, int r, int s, Mode filter_mode)
      : Conv2dProblemSize({n, h, w, c}, {k, r, s, c}, {n, p, q, k}, filter_mode) {}
  Conv2dProblemSize(int n, int h, int w, int c, int k, int r, int s, int p, int q, int top, int left, int stride_down,
                    int stride_across, int dilation_down, int dilation_across, Mode filter_mode, int slices = 1,
                    int group_count = 1)
      : Conv2dProblemSize({n, h, w, c}, {k, r, s, c}, {top, 0, left, 0}, {stride_down, stride_across},
                          {dilation_down, dilation_across}, {n, p, q, k}, filter_mode, slices, group_count) {}

  [[nodiscard]] Tensor4DCoord activation_extent() const { return {N, H, W, C}; }
  [[nodiscard]] Tensor4DCoord filter_extent() const { return {K, R, S, groups > 0 ? C / groups : 0}; }
  [[nodiscard]] Tensor4DCoord output_extent() const { return {N, P, Q, K}; }
  [[nodiscard]] std::int64_t activation_size() const { return activation_extent().product(); }
  [[nodiscard]] std::int64_t filter_size() const { return filter_extent().product(); }
  [[nodiscard]] std::int64_t output_size() const { return output_extent().product(); }
  [[nodiscard]] Tensor4DCoord padding() const { return {pad_h, pad_h, pad_w, pad_w}; }
  [[nodiscard]] MatrixCoord stride() const { return {stride_h, stride_w}; }
  [[nodiscard]] MatrixCoord dilation() const { return {dilation_h, dilation_w}; }
  bool operator==(const Conv2dProblemSize&) const = default;

 private:
  // With a dilation this leaves out the last windows, but programs size their arrays by it.
  static int outputs(int padded, int taps, int stride, int dilation) {
    return stride > 0 ? (padded - taps * dilation) / stride + 1 : 0;
  }
};

inline Tensor4DCoord implicit_gemm_tensor_a_extent(Operator pass, const Conv2dProblemSize& size) {
  return pass == Operator::kFprop ? size.activation_extent() : size.output_extent();
}
inline Tensor4DCoord implicit_gemm_tensor_b_extent(Operator pass, const Conv2dProblemSize& size) {
  return pass == Operator::kWgrad ? size.activation_extent() : size.filter_extent();
}
inline Tensor4DCoord implicit_gemm_tensor_c_extent(Operator pass, const Conv2dProblemSize& size) {
  return pass == Operator::kFprop   ? size.output_extent()
         : pass == Operator::kDgrad ? size.activation_extent()
                                    : size.filter_extent();
}
inline std::int64_t implicit_gemm_tensor_c_size(Operator pass, const Conv2dProblemSize& size) {
  return implicit_gemm_tensor_c_extent(pass, size).product();
}

inline gemm::GemmCoord implicit_gemm_problem_size(Operator pass, const Conv2dProblemSize& size) {
  const int outputs = size.N * size.P * size.Q, taps = size.R * size.S, filter = taps * size.filter_extent().c();
  if (pass == Operator::kFprop) return {outputs, size.K, filter};
  if (pass == Operator::kDgrad) return {size.N * size.H * size.W, size.C, taps * size.K};
  return {size.K, filter, outputs};
}

}  // namespace conv
}  // namespace cutlass
