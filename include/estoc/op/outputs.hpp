// Several outputs for the header-only templates: arrays and reductions, which take a functor's Results in their order.
#pragma once

#include <tuple>

#include <estoc/epilogue/sinks.hpp>
#include <estoc/kernel/utility/partials.hpp>
#include <estoc/launch/gemm_checks.hpp>
#include <estoc/launch/layout_info.hpp>
#include <estoc/spec/gemm_traits.hpp>

namespace estoc {

// In place of d, as in Outputs{row_major(y, m, n), output::sum<Over::columns>(sums)}.
template <class... Each> struct Outputs {
  std::tuple<Each...> each;
  explicit Outputs(Each... all) : each(all...) {}
};

// What a reduction runs over. A convolution's pixels are its rows, so `rows` leaves a value for each channel.
enum class Over { columns, rows, everything };

// An epilogue whose function takes (left, right, at): the sums of columns j and j + N / 2, for column j of its results.
template <class Function> struct ByHalves {
  Function function;
};
// The same for columns 2j and 2j + 1.
template <class Function> struct ByPairs {
  Function function;
};
template <class Function> ByHalves(Function) -> ByHalves<Function>;
template <class Function> ByPairs(Function) -> ByPairs<Function>;

namespace detail {

// What the kernels are compiled for, of one output.
template <SinkKind kind_, DType type_, Layout layout_ = Layout::row_major, Over over_ = Over::everything>
struct OutputForm {
  static constexpr SinkKind kind = kind_;
  static constexpr DType type = type_;
  static constexpr Layout layout = layout_;
  static constexpr Over over = over_;
  static constexpr Axis scattered = Axis::none;
  static constexpr int results = kind == SinkKind::store_pairs ? 2 : 1;
  static constexpr int stored_bytes = is_reduction(kind) ? 0 : results * size_of(type);
};

template <SinkKind kind, Over over, class T> struct ReducedOutput {
  static_assert(is_same<T, float> || is_same<T, double> || is_same<T, int> || is_same<T, f16> || is_same<T, bf16>,
                "a reduction gives float, double, int, f16 or bf16");
  T* data;
};

template <class T> struct PairedOutput {
  static_assert(sizeof(T) <= 2, "from_pairs takes elements of 8 or 16 bits");
  Matrix<T, Layout::row_major> matrix;
};

// A matrix whose rows are placed by the problem's `out_rows`.
template <class T> struct ScatteredForm : OutputForm<SinkKind::store, dtype_of<T>> {
  static constexpr Axis scattered = Axis::rows;
};

template <class Output> struct FormOf;
template <class T, Layout layout>
struct FormOf<Matrix<T, layout>> : TypeTag<OutputForm<SinkKind::store, dtype_of<T>, layout>> {
  static_assert(!std::is_const_v<T> && bits_of<T> >= 8, "an output must be writable, and not packed");
};
template <class T> struct FormOf<PairedOutput<T>> : TypeTag<OutputForm<SinkKind::store_pairs, dtype_of<T>>> {};
template <SinkKind kind, Over over, class T>
struct FormOf<ReducedOutput<kind, over, T>> : TypeTag<OutputForm<kind, dtype_of<T>, Layout::row_major, over>> {};

template <class Epilogue> inline constexpr bool takes_halves = false;
template <class Function> inline constexpr bool takes_halves<ByHalves<Function>> = true;
template <class Epilogue> inline constexpr bool takes_pairs = false;
template <class Function> inline constexpr bool takes_pairs<ByPairs<Function>> = true;

// A caller's epilogue, with the forms of its outputs.
template <class Epilogue, class... Forms> struct ToOutputs {
  using FormList = std::tuple<Forms...>;
  static constexpr bool gated = takes_halves<Epilogue>, interleaved = takes_pairs<Epilogue>;
  Epilogue epilogue;

  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, [[maybe_unused]] Sum second, Coordinate at) const {
    if constexpr (gated || interleaved)
      return checked(epilogue.function(sum, second, at));
    else
      return checked(epilogue(sum, at));
  }

  // d only has the result's extents, and the form of the first array.
  static constexpr GemmTraits traits_from(GemmTraits traits) {
    OutputSpec& d = traits.d;
    d.type = DType::f32;
    d.gated = gated;
    d.interleaved = interleaved;
    d.sinks = {.exist = true, .replace_d = true};
    const auto add = [&](int bytes, DType type, Layout layout) {
      if (bytes == 0) return;
      if (d.sinks.widest == 0) std::tie(d.type, d.layout, d.sinks.narrowest) = std::tuple(type, layout, bytes);
      d.sinks.narrowest = std::min(d.sinks.narrowest, bytes);
      d.sinks.widest = std::max(d.sinks.widest, bytes);
    };
    (add(Forms::stored_bytes, SinkSpec{Forms::kind, 0, Forms::type}.element(), Forms::layout), ...);
    traits.epilogue_in_reduce |= traits.conv.exists && d.sinks.narrowest != d.sinks.widest;
    return traits;
  }

  static constexpr DType partial_type(DType accumulator) {
    const bool is_wide =
        ((is_reduction(Forms::kind) && (Forms::type == DType::f64 || Forms::type == DType::s32)) || ...);
    return is_wide || accumulator == DType::f64 ? DType::f64 : DType::f32;
  }

 private:
  template <class Each> ESTOC_DEVICE static Each checked(Each results) {
    static_assert(sizeof(Each) == (Forms::results + ...) * sizeof(result_at(results, 0)),
                  "the epilogue must return Results with one value for each output, and two for from_pairs");
    static_assert((int(is_reduction(Forms::kind)) + ...) <= max_reductions, "at most 8 reductions can be fused");
    return results;
  }
};

// Gives ToOutputs the caller's coordinates.
template <class Function, bool swapped> struct InCallersOrientation {
  Function function;
  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, Sum second, Coordinate at) const {
    return function(sum, second, swapped ? Coordinate{at.batch, at.column, at.row} : at);
  }
};
template <class Function, bool swapped>
inline constexpr bool is_oriented<InCallersOrientation<Function, swapped>> = true;

// Checks the outputs of a problem whose result has `shape`, and makes them its sinks.
class OutputBinder {
 public:
  // `as_result` gives an array of that shape the form of the problem's d.
  OutputBinder(Problem& problem, const Dims& shape, std::array<std::pair<const char*, Tensor>, 2> inputs,
               MatrixBatch (*as_result)(const Tensor&, const Problem&))
      : problem_(problem), shape_(shape), as_result_(as_result), arrays_(inputs.begin(), inputs.end()) {
    problem.epilogue.stores_d = false;
  }

  void add(const Tensor& array) { add_store(SinkKind::store, array, array.dtype); }

  template <class T> void add(const PairedOutput<T>& output) {
    Tensor pairs = output.matrix;
    const int last = pairs.shape.size() - 1;
    if ((output.matrix.columns | output.matrix.pitch | output.matrix.batch_stride) % 2 != 0 ||
        reinterpret_cast<std::uintptr_t>(pairs.data) % (2 * sizeof(T)) != 0)
      raise<ArgumentError>("from_pairs needs an even number of columns, in rows that start on a whole pair");
    pairs.dtype = pair_of(pairs.dtype);
    pairs.shape[last] /= 2;
    for (int i = 0; i < last; ++i) pairs.strides[i] /= 2;
    add_store(SinkKind::store_pairs, pairs, dtype_of<T>);
  }

  // Its values are dense. Unless it runs over everything, each matrix of a batch has its own.
  template <SinkKind kind, Over over, class T> void add(const ReducedOutput<kind, over, T>& output) {
    if (problem_.empty()) raise<ArgumentError>("the result ", shape_, " is empty, so it has no reduction");
    MatrixBatch array = problem_.d;
    array.data = reinterpret_cast<char*>(output.data);
    array.dtype = dtype_of<T>;
    array.row_stride = over == Over::columns ? 1 : 0;
    array.column_stride = over == Over::rows ? 1 : 0;
    i64 count = over == Over::columns ? array.rows : over == Over::rows ? array.columns : 1;
    const bool keeps_batch = over != Over::everything && problem_.conv() == nullptr;
    for (int i = problem_.batch.size() - 1; i >= 0; --i)
      array.batch_strides[i] = keeps_batch ? std::exchange(count, count * problem_.batch[i]) : 0;
    const Dims length{count}, step{1};
    check(Tensor(output.data, dtype_of<T>, length, step));
    problem_.epilogue.sinks.push_back({kind, 0, array.dtype, array});
  }

 private:
  void check(const Tensor& array) {
    check_view("an output", array);
    check_distinct_elements(array, "an output");
    for (const auto& [name, other] : arrays_) check_apart(name, other, false, array, "an output");
    arrays_.emplace_back("another output", array);
  }

  void add_store(SinkKind kind, const Tensor& array, DType type) {
    check_result_shape(array, shape_, "an output");
    check(array);
    std::vector<Sink>& sinks = problem_.epilogue.sinks;
    if (std::ranges::all_of(sinks, is_reduction, &Sink::kind)) problem_.d = as_result_(array, problem_);
    sinks.push_back({kind, 0, type, as_result_(array, problem_)});
  }

  Problem& problem_;
  Dims shape_;
  MatrixBatch (*as_result_)(const Tensor&, const Problem&);
  std::vector<std::pair<const char*, Tensor>> arrays_;
};

// Stands for a result that is only reduced.
inline Tensor without_memory(const Dims& shape) { return {nullptr, DType::f32, shape, dense_strides(shape)}; }

}  // namespace detail

namespace output {

template <Over over, class T> auto sum(T* to) { return detail::ReducedOutput<detail::SinkKind::sum, over, T>{to}; }
template <Over over, class T> auto max(T* to) { return detail::ReducedOutput<detail::SinkKind::max, over, T>{to}; }
template <Over over, class T> auto min(T* to) { return detail::ReducedOutput<detail::SinkKind::min, over, T>{to}; }
template <Over over, class T> auto logsumexp(T* to) {
  return detail::ReducedOutput<detail::SinkKind::logsumexp, over, T>{to};
}

// Takes two results, for its even and its odd columns. For halves, give two matrices that share their rows.
template <class T> auto from_pairs(const Matrix<T, Layout::row_major>& to) { return detail::PairedOutput<T>{to}; }

}  // namespace output
}  // namespace estoc
