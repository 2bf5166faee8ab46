// Products whose matrices are found through arrays of pointers in device memory.
#pragma once

#include <estoc_compat/dense_call.hpp>

#include <estoc/op/indirect_gemm.hpp>

namespace cutlass::detail {

using estoc::detail::ProductSize;

// Each points to an array with a pointer for each product.
struct Pointers {
  const void *a, *b, *c, *d;
};

// cute's shapes and strides have these too.
ESTOC_HOST_DEVICE ProductSize size_of_product(gemm::GemmCoord size) { return {size.m(), size.n(), size.k()}; }
ESTOC_HOST_DEVICE i64 pitch_of(std::int64_t pitch) { return pitch; }

// `Shapes` has the size and the pitches of each product.
template <class Kernel, class Function, class Shapes> struct Products {
  static constexpr bool are_alike = Shapes::are_alike;
  int count;
  const void *const *a, *const *b, *const *c;
  void* const* d;
  Function function;
  Shapes shapes;

  [[nodiscard]] ESTOC_HOST_DEVICE ProductSize size(int i) const { return shapes.size(i); }

  ESTOC_DEVICE auto operator[](int i) const {
    using C = typename Kernel::Source;
    const auto* const source = function.has_c ? static_cast<const C*>(c[i]) : nullptr;
    using Epilogue = WithMatrix<decltype(function.for_product(i)), C, Kernel::source_layout>;
    return estoc::detail::IndirectProduct<Epilogue>{
        a[i],
        b[i],
        d[i],
        shapes.a_pitch(i),
        shapes.b_pitch(i),
        shapes.d_pitch(i),
        {function.for_product(i), source, source != nullptr ? shapes.c_pitch(i) : 0}};
  }
};

struct AlikeShapes {
  static constexpr bool are_alike = true;
  ProductSize each;
  i64 a, b, c, d;

  [[nodiscard]] ESTOC_HOST_DEVICE ProductSize size(int /*i*/) const { return each; }
  [[nodiscard]] ESTOC_HOST_DEVICE i64 a_pitch(int /*i*/) const { return a; }
  [[nodiscard]] ESTOC_HOST_DEVICE i64 b_pitch(int /*i*/) const { return b; }
  [[nodiscard]] ESTOC_HOST_DEVICE i64 c_pitch(int /*i*/) const { return c; }
  [[nodiscard]] ESTOC_HOST_DEVICE i64 d_pitch(int /*i*/) const { return d; }
};

// Arrays in device memory.
template <class Size, class A, class B = A, class C = A, class D = A> struct GroupShapes {
  static constexpr bool are_alike = false;
  const Size* sizes;
  const A* a;
  const B* b;
  const C* c;
  const D* d;

  [[nodiscard]] ESTOC_HOST_DEVICE ProductSize size(int i) const { return size_of_product(sizes[i]); }
  [[nodiscard]] ESTOC_HOST_DEVICE i64 a_pitch(int i) const { return pitch_of(a[i]); }
  [[nodiscard]] ESTOC_HOST_DEVICE i64 b_pitch(int i) const { return pitch_of(b[i]); }
  [[nodiscard]] ESTOC_HOST_DEVICE i64 c_pitch(int i) const { return pitch_of(c[i]); }
  [[nodiscard]] ESTOC_HOST_DEVICE i64 d_pitch(int i) const { return pitch_of(d[i]); }
};

template <class Kernel, class Function, class Shapes> class IndirectCall {
 public:
  IndirectCall(int count, Pointers to, const Shapes& shapes, const typename Function::Params& params)
      : products_{count,
                  static_cast<const void* const*>(to.a),
                  static_cast<const void* const*>(to.b),
                  static_cast<const void* const*>(to.c),
                  static_cast<void* const*>(to.d),
                  function_with<Function>(params, to.c != nullptr),
                  shapes} {
    bool has_all =
        to.a != nullptr && to.b != nullptr && to.d != nullptr && (to.c != nullptr || !products_.function.has_c);
    if constexpr (Shapes::are_alike) {
      check(shapes.each);
      require((shapes.a | shapes.b) % config.alignment == 0 && shapes.d % d_vector == 0,
              Status::kErrorMisalignedOperand);
    } else {
      has_all = has_all && shapes.sizes != nullptr && shapes.a != nullptr && shapes.b != nullptr &&
                shapes.d != nullptr && (shapes.c != nullptr || !products_.function.has_c);
    }
    require(count == 0 || (count > 0 && has_all), Status::kErrorInvalidProblem);
  }

  // Of a group's sizes, if the host has a copy of them.
  void check_each(const auto* sizes) const {
    for (int i = 0; sizes != nullptr && i < products_.count; ++i) check(size_of_product(sizes[i]));
  }

  void launch(TemplateStream stream) const {
    products_.function.check(stream.handle);
    estoc::detail::run_indirect_gemm<traits, config>(products_, stream.handle);
  }

 private:
  static constexpr GemmTraits traits = [] {
    GemmTraits result = Kernel::traits;
    result.d.aligned = Kernel::result_alignment * size_of(result.d.type) >= 16;
    return result;
  }();
  static constexpr Config config = completed(Kernel::multistage.own, traits);
  static constexpr int d_vector = traits.d.aligned ? 16 / size_of(traits.d.type) : 1;

  // What the kernel would otherwise trap for.
  static void check(ProductSize size) {
    using enum estoc::arch::Major;
    require(size.m >= 0 && size.n >= 0 && size.k >= 0, Status::kErrorInvalidProblem);
    check_saturation<Kernel>(size.k);
    const int lengths = (traits.a.major == k ? size.k : size.m) | (traits.b.major == k ? size.k : size.n);
    const int d_length = traits.d.layout == estoc::Layout::row_major ? size.n : size.m;
    require(lengths % config.alignment == 0 && d_length % d_vector == 0, Status::kErrorMisalignedOperand);
  }

  Products<Kernel, Function, Shapes> products_;
};

}  // namespace cutlass::detail
