// From an epilogue of CUTLASS 2 to the function that a kernel applies to each sum.
#pragma once

#include <estoc_compat/device_operator.hpp>
#include <estoc_compat/linear_combination.hpp>

namespace cutlass::detail {

// An array that an epilogue reads, with its strides over the result. It is null if the epilogue does without.
struct SourceArray {
  const void* data;
  estoc::DType type;
  i64 row_stride = 0, column_stride = 0, batch_stride = 0;
};

// The kernel loads every source, so an absent one is a single element of A, whose value the function ignores.
inline void add_source(Problem& problem, const SourceArray& source) {
  const bool exists = source.data != nullptr;
  const void* const stand_in = problem.k() != 0 ? problem.a.data : problem.d.data;
  estoc::detail::MatrixBatch array = problem.d;
  array.data = reinterpret_cast<char*>(exists ? std::uintptr_t(source.data) : std::uintptr_t(stand_in) / 8 * 8);
  array.dtype = source.type;
  array.row_stride = exists ? source.row_stride : 0;
  array.column_stride = exists ? source.column_stride : 0;
  for (int i = 0; i < array.batch_strides.size(); ++i) array.batch_strides[i] = exists ? source.batch_stride : 0;
  problem.epilogue.sources.push_back(array);
}

template <class T, Varies varies> using SourceOf = estoc::detail::SourceForm<Native<T>, varies>;

// The value that the kernel has loaded, unless the pointer is null.
template <class T> ESTOC_DEVICE T loaded_or(const T* pointer, Native<T> loaded, T otherwise) {
  return pointer != nullptr ? estoc::detail::reinterpret_bits<T>(loaded) : otherwise;
}

// A program's own epilogue, on whole Arrays.
template <class Op, class Sum, class C>
ESTOC_DEVICE auto apply_to_arrays(Op& op, const Array<Sum, Op::kCount>& sums, const Array<C, Op::kCount>& c) {
  return op.is_source_needed() ? op(sums, c) : op(sums);
}

// The kernels give an epilogue one element at a time, in every place of its Arrays. This makes sure that the other
// places would have made no difference.
template <class Op, class Sum, class C> __global__ void check_epilogue(typename Op::Params params, bool has_c) {
  Op op(params);
  if (op.is_source_needed() && !has_c) estoc::arch::trap("the epilogue needs C, but its pointer is null");
  Array<Sum, Op::kCount> sums;
  Array<C, Op::kCount> c;
  for (int i = 0; i < Op::kCount; ++i) {
    sums[i] = converted<Sum>(i % 2 == 0 ? i + 3 : -i - 6);
    c[i] = converted<C>(i % 3 * 4 + 1);
  }
  const auto together = apply_to_arrays(op, sums, c);
  for (int i = 0; i < Op::kCount; ++i) {
    const double alone = unwrapped(apply_to_arrays(op, filled<decltype(sums)>(sums[i]), filled<decltype(c)>(c[i]))[0]);
    const double among_others = unwrapped(together[i]);
    if (std::abs(alone - among_others) > std::abs(alone) / 64 + 1e-4)  // the compiler may round the two differently
      estoc::arch::trap("an epilogue must treat each element of its Arrays alike, and apart from the others");
  }
}

// Every function that a KernelChoice is given has these members. This one is for a program's own epilogue.
template <class Op, class Accumulator, class ElementC> struct OutputOpFunction {
  using Params = typename Op::Params;
  using Sources = std::tuple<>;  // beside C
  static constexpr bool may_read_c = true, may_skip_c = true;

  Params params;
  bool has_c;

  // The epilogue may be for the device alone, so the host cannot ask it.
  static bool reads_c(const Params& /*params*/, bool is_given) { return is_given; }
  void add_sources(Problem& /*problem*/) const {}
  // Before the main kernel.
  void check(void* stream) const {
    estoc::launch_on<check_epilogue<Op, Accumulator, ElementC>>(stream, {.grid = {1}, .block = {1}}, params, has_c);
  }

  // A function of the sum and C alone, for product i of a kernel that loads no sources.
  [[nodiscard]] ESTOC_DEVICE OutputOpFunction for_product(int /*i*/) const { return *this; }

  template <class Sum, class C> ESTOC_DEVICE auto operator()(Sum sum, C c) const {
    Op op(params);
    if constexpr (is_narrow_float<Accumulator>) sum = sum + Sum(0);  // or ptxas would serialize wgmma
    return unwrapped(apply_to_arrays(op, filled<Array<Accumulator, Op::kCount>>(converted<Accumulator>(sum)),
                                     filled<Array<ElementC, Op::kCount>>(converted<ElementC>(c)))[0]);
  }
};

// Alpha and beta are sources, so that their pointers are not followed for each element.
template <class Op, class Accumulator, class ElementC>
  requires is_linear_epilogue<Op>
struct OutputOpFunction<Op, Accumulator, ElementC> {
  using Params = typename Op::Params;
  using Scalar = typename Op::ElementCompute;
  using Sources = std::tuple<SourceOf<Scalar, Varies::never>, SourceOf<Scalar, Varies::never>>;
  static constexpr bool may_skip_c = Op::kScale != epilogue::thread::ScaleType::NoBetaScaling,
                        may_read_c = Op::kScale == epilogue::thread::ScaleType::Default || !may_skip_c;

  Params params;
  bool has_c;

  static bool reads_c(const Params& params, bool /*is_given*/) { return Op::may_read_c(params); }
  void add_sources(Problem& problem) const {
    add_source(problem, {params.alpha_ptr, estoc::dtype_of<Native<Scalar>>});
    add_source(problem, {params.beta_ptr, estoc::dtype_of<Native<Scalar>>});
  }
  void check(void* /*stream*/) const {}

  struct OfProduct {
    Op op;
    template <class Sum, class C> ESTOC_DEVICE auto operator()(Sum sum, C c) const {
      return unwrapped(op.apply(sum, c));
    }
  };
  [[nodiscard]] ESTOC_DEVICE OfProduct for_product(int /*i*/) const { return {Op(params)}; }

  template <class Sum, class C> ESTOC_DEVICE auto operator()(Sum sum, C c) const { return for_product(0)(sum, c); }
  template <class Sum, class C>
  ESTOC_DEVICE auto operator()(Sum sum, C c, Native<Scalar> alpha, Native<Scalar> beta) const {
    Params values = params;
    values.alpha = loaded_or(params.alpha_ptr, alpha, values.alpha);
    values.beta = loaded_or(params.beta_ptr, beta, values.beta);
    values.alpha_ptr = values.beta_ptr = nullptr;
    return OfProduct{Op(values)}(sum, c);
  }
};

template <class Function> Function function_with(const typename Function::Params& params, bool is_c_given) {
  return {params, Function::may_read_c && Function::reads_c(params, is_c_given)};
}

// As a functor that loads C by itself, if there is one. Row i of the result has row `rows[i]` of C, if there are those.
template <class Function, class C, estoc::Layout layout> struct WithMatrix {
  Function function;
  const C* c;
  i64 pitch, batch_stride = 0;
  const int* rows = nullptr;

  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, estoc::Coordinate at) const {
    const i64 row = rows != nullptr ? rows[at.row] : at.row;
    const i64 offset = layout == estoc::Layout::row_major ? row * pitch + at.column : at.column * pitch + row;
    const std::uintptr_t address = std::uintptr_t(c) + (at.batch * batch_stride + offset) * sizeof(C);
    return function(sum, estoc::arch::load_if(c != nullptr && row >= 0, reinterpret_cast<const C*>(address)));
  }
};

}  // namespace cutlass::detail
