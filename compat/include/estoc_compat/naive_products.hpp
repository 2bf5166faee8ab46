// The references that compute each element of a product or a convolution on its own, on the host or on the device.
// They accumulate in the type that they are given, in order.
#pragma once

#include <array>
#include <estoc_compat/conv_problem.hpp>
#include <estoc_compat/linear_combination.hpp>
#include <estoc_compat/tags.hpp>
#include <estoc_compat/tensor_ref.hpp>

#include <estoc/arch/launch.hpp>
#include <estoc/host/elements.hpp>

namespace cutlass {
namespace detail {

template <class Visit> __global__ void for_each_index_kernel(std::int64_t count, Visit visit) {
  const std::int64_t index = std::int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index < count) visit(index);
}

template <bool on_device, class Visit> void for_each_index(std::int64_t count, const Visit& visit) {
  constexpr unsigned threads = 256;
  if constexpr (!on_device)
    for (std::int64_t index = 0; index < count; ++index) visit(index);
  else if (count > 0)
    estoc::launch<for_each_index_kernel<Visit>>({.grid = {unsigned((count - 1) / threads + 1)}, .block = {threads}},
                                                count, visit);
}

template <class Sum, class Ref, class At> ESTOC_HOST_DEVICE Sum read_as(const Ref& ref, At at) {
  return converted<Sum>(std::remove_const_t<typename Ref::Element>(ref.at(at)));
}

template <class Scalar, class RefC, class RefD> struct ScaledStore {
  Scalar alpha, beta;
  RefC c;
  RefD d;

  template <class Sum, class At> ESTOC_HOST_DEVICE void operator()(Sum sum, At at) const {
    const Scalar addend = beta != Scalar(0) ? read_as<Scalar>(c, at) : Scalar(0);
    d.at(at) = converted<typename RefD::Element>(linear_combination(alpha, sum, beta, addend));
  }
};

template <class Sum, class RefA, class RefB, class Store> struct ProductElement {
  gemm::GemmCoord size;
  RefA a;
  RefB b;
  bool conjugates_a, conjugates_b;
  Sum initial;
  Store store;

  // A warp takes 8 rows by 4 columns, so that it reads few cache lines in any layout.
  [[nodiscard]] std::int64_t count() const { return estoc::round_up<std::int64_t>(size.m(), 8) * size.n(); }

  ESTOC_HOST_DEVICE void operator()(std::int64_t index) const {
    const MatrixCoord at(int(index / 8 / size.n() * 8 + index % 8), int(index / 8 % size.n()));
    if (at.row() >= size.m()) return;
    Sum sum = initial;
    for (int k = 0; k < size.k(); ++k)
      sum = Sum(sum + conjugated(read_as<Sum>(a, MatrixCoord(at.row(), k)), conjugates_a) *
                          conjugated(read_as<Sum>(b, MatrixCoord(k, at.column())), conjugates_b));
    store(sum, at);
  }

  ESTOC_HOST_DEVICE static Sum conjugated(Sum value, [[maybe_unused]] bool is_asked) {
    if constexpr (estoc::detail::is_complex_number<Sum>) return is_asked ? conj(value) : value;
    return value;
  }
};

// All three passes pair the same taps with the same pixels, and differ in which array they sum into.
template <class Sum, class RefA, class RefB, class Store> struct ConvElement {
  conv::Operator pass;
  conv::Conv2dProblemSize size;
  Tensor4DCoord extent;
  RefA a;
  RefB b;
  Store store;

  ESTOC_HOST_DEVICE void operator()(std::int64_t index) const {
    Tensor4DCoord at;
    for (int i = 3; i >= 0; index /= extent[i--]) at[i] = int(index % extent[i]);
    const int channels = size.C / size.groups, filters = size.K / size.groups;
    Sum sum(0);
    const auto add = [&](Tensor4DCoord in_a, Tensor4DCoord in_b) {
      sum = Sum(sum + read_as<Sum>(a, in_a) * read_as<Sum>(b, in_b));
    };
    if (pass == conv::Operator::kWgrad) {
      for (int i = 0; i < size.N * size.P * size.Q; ++i) {
        const int n = i / size.Q / size.P, p = i / size.Q % size.P, q = i % size.Q;
        const MatrixCoord x = first_pixel(at.h(), at.w()) + make_Coord(p * size.stride_h, q * size.stride_w);
        if (holds(x, size.H, size.W)) add({n, p, q, at.n()}, {n, x[0], x[1], at.n() / filters * channels + at.c()});
      }
    }
    for (int tap = 0; tap < size.R * size.S && pass != conv::Operator::kWgrad; ++tap) {
      const int r = tap / size.S, s = tap % size.S;
      if (pass == conv::Operator::kFprop) {
        const MatrixCoord x = first_pixel(r, s) + make_Coord(at.h() * size.stride_h, at.w() * size.stride_w);
        for (int c = 0; c < channels && holds(x, size.H, size.W); ++c)
          add({at.n(), x[0], x[1], at.c() / filters * channels + c}, {at.c(), r, s, c});
      } else {
        const MatrixCoord far = make_Coord(at.h(), at.w()) - first_pixel(r, s);
        const MatrixCoord y(far[0] / size.stride_h, far[1] / size.stride_w);
        if (far[0] % size.stride_h != 0 || far[1] % size.stride_w != 0 || !holds(y, size.P, size.Q)) continue;
        for (int k = at.c() / channels * filters, end = k + filters; k < end; ++k)
          add({at.n(), y[0], y[1], k}, {k, r, s, at.c() % channels});
      }
    }
    store(sum, at);
  }

  // Of the image, that a tap meets for the first pixel of the output.
  [[nodiscard]] ESTOC_HOST_DEVICE MatrixCoord first_pixel(int r, int s) const {
    const bool flips = size.mode == conv::Mode::kConvolution;
    return {(flips ? size.R - 1 - r : r) * size.dilation_h - size.pad_h,
            (flips ? size.S - 1 - s : s) * size.dilation_w - size.pad_w};
  }
  ESTOC_HOST_DEVICE static bool holds(MatrixCoord at, int height, int width) {
    return at[0] >= 0 && at[0] < height && at[1] >= 0 && at[1] < width;
  }
};

// For `first`, and for the same in each further matrix of a batch. The strides are A's, B's, C's and D's.
template <bool on_device, class Product>
void compute_batch(Product first, int batches, std::array<std::int64_t, 4> strides) {
  for (int batch = 0; batch < batches; ++batch) {
    for_each_index<on_device>(first.count(), first);
    first.a.add_pointer_offset(strides[0]);
    first.b.add_pointer_offset(strides[1]);
    first.store.c.add_pointer_offset(strides[2]);
    first.store.d.add_pointer_offset(strides[3]);
  }
}

template <bool on_device, class Sum, class RefA, class RefB, class Scalar, class RefC, class RefD>
void compute_conv(conv::Operator pass, const conv::Conv2dProblemSize& size, RefA a, RefB b, RefC c, RefD d,
                  Scalar alpha, Scalar beta) {
  const Tensor4DCoord extent = conv::implicit_gemm_tensor_c_extent(pass, size);
  for_each_index<on_device>(extent.product(), ConvElement<Sum, RefA, RefB, ScaledStore<Scalar, RefC, RefD>>{
                                                  pass, size, extent, a, b, {alpha, beta, c, d}});
}

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ESTOC_TYPES class EA, class LA, class EB, class LB, class EC, class LC, class Scalar
#define ESTOC_REFS TensorRef<EA, LA> a, TensorRef<EB, LB> b, TensorRef<EC, LC> c, TensorRef<EC, LC> d
#define ESTOC_CONV_PASS(name, pass)                                                                              \
  template <ESTOC_TYPES, class Sum = Scalar, class Converter = NumericConverter<EC, Scalar>>                     \
  Status name(const conv::Conv2dProblemSize& size, ESTOC_REFS, Scalar alpha, Scalar beta) {                      \
    return Conv2d<EA, LA, EB, LB, EC, LC, Scalar, Sum, Converter>(conv::Operator::pass, size, a, b, c, d, alpha, \
                                                                  beta);                                         \
  }
#define ESTOC_REFERENCES(on_device)                                                                                   \
  template <ESTOC_TYPES, class Sum, class ED = EC>                                                                    \
  void GemmComplex(gemm::GemmCoord size, Scalar alpha, TensorRef<EA, LA> a, ComplexTransform of_a,                    \
                   TensorRef<EB, LB> b, ComplexTransform of_b, Scalar beta, TensorRef<EC, LC> c, TensorRef<ED, LC> d, \
                   Sum initial, int batches = 1, std::int64_t a_stride = 0, std::int64_t b_stride = 0,                \
                   std::int64_t c_stride = 0, std::int64_t d_stride = 0) {                                            \
    using Product =                                                                                                   \
        detail::ProductElement<Sum, decltype(a), decltype(b), detail::ScaledStore<Scalar, decltype(c), decltype(d)>>; \
    constexpr ComplexTransform none = ComplexTransform::kNone;                                                        \
    detail::compute_batch<on_device>(Product{size, a, b, of_a != none, of_b != none, initial, {alpha, beta, c, d}},   \
                                     batches, {a_stride, b_stride, c_stride, d_stride});                              \
  }                                                                                                                   \
  template <ESTOC_TYPES, class Sum = Scalar, class Converter = NumericConverter<EC, Scalar>>                          \
  Status Conv2d(conv::Operator pass, const conv::Conv2dProblemSize& size, ESTOC_REFS, Scalar alpha, Scalar beta) {    \
    static_assert(std::is_same_v<Converter, NumericConverter<EC, Scalar>>, "the converter must be NumericConverter"); \
    detail::compute_conv<on_device, Sum>(pass, size, a, b, c, d, alpha, beta);                                        \
    return Status::kSuccess;                                                                                          \
  }                                                                                                                   \
  ESTOC_CONV_PASS(Conv2dFprop, kFprop)                                                                                \
  ESTOC_CONV_PASS(Conv2dDgrad, kDgrad)                                                                                \
  ESTOC_CONV_PASS(Conv2dWgrad, kWgrad)
// NOLINTEND(bugprone-macro-parentheses)

namespace reference::host {
ESTOC_REFERENCES(false)
}

namespace reference::device {

ESTOC_REFERENCES(true)

template <ESTOC_TYPES, class Sum, class Operator = arch::OpMultiplyAdd> struct Gemm {
  static_assert(Operator::combine == estoc::arch::Combine::multiply_add,
                "reference::device::Gemm: the operator must be OpMultiplyAdd; reference::host::Gemm has the others");

  void operator()(gemm::GemmCoord size, Scalar alpha, TensorRef<const EA, LA> a, TensorRef<const EB, LB> b, Scalar beta,
                  TensorRef<const EC, LC> c, TensorRef<EC, LC> d, Sum initial = Sum(0)) const {
    GemmComplex(size, alpha, a, ComplexTransform::kNone, b, ComplexTransform::kNone, beta, c, d, initial);
  }
  void operator()(gemm::GemmCoord size, Scalar alpha, TensorRef<const EA, LA> a, TensorRef<const EB, LB> b, Scalar beta,
                  TensorRef<EC, LC> c, Sum initial = Sum(0)) const {
    (*this)(size, alpha, a, b, beta, c, c, initial);
  }
};

}  // namespace reference::device

#undef ESTOC_REFERENCES
#undef ESTOC_CONV_PASS
#undef ESTOC_REFS
#undef ESTOC_TYPES

}  // namespace cutlass
