// An epilogue with several results, and the stores of those from a thread that holds a few neighbouring elements.
#pragma once

#include <estoc/epilogue/functors.hpp>
#include <estoc/epilogue/reductions.hpp>
#include <estoc/epilogue/sink_argument.hpp>

namespace estoc::detail {

template <int index_, SinkKind kind, int result, DType type, Layout layout, bool aligned, Axis scattered, Axis reduced>
struct SinkType {
  static constexpr int index = index_;
  static constexpr SinkSpec spec{kind, result, type, layout, aligned, scattered, reduced};
};

// `function` takes two accumulators and gives Results. The first of those goes to d, unless the sinks replace that.
template <class Function, class... Sinks> struct WithSinks {
  SinkArgument sinks[greater<int>(sizeof...(Sinks), 1)];
  Function function;

  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, Sum second, auto at) const {
    return function(sum, second, at);
  }
};

template <class Function, class... Sinks> inline constexpr bool is_oriented<WithSinks<Function, Sinks...>> = true;
template <class Function, class... Sinks>
inline constexpr bool accepts_any_accumulator<WithSinks<Function, Sinks...>> = accepts_any_accumulator<Function>;

template <class... Sinks> struct SinkList {};
ESTOC_DEVICE SinkList<> sinks_of(const auto& /*epilogue*/) { return {}; }
template <class Function, class... Sinks>
ESTOC_DEVICE SinkList<Sinks...> sinks_of(const WithSinks<Function, Sinks...>& /*epilogue*/) {
  return {};
}

template <class Scalar> ESTOC_DEVICE Scalar result_at(Scalar only, int /*index*/) { return only; }
template <class Scalar, int count> ESTOC_DEVICE Scalar result_at(const Results<Scalar, count>& results, int index) {
  return results.values[index];
}

// What is stored for `count` neighbouring elements, from the results of each. With a `width` of 2, those of `result`
// and of the next one alternate.
template <class T, int count, int width = 1, class Each>
ESTOC_DEVICE auto rounded_results(const Each* each, int result) {
  decltype(result_at(each[0], 0)) values[count * width];
  ESTOC_UNROLL
  for (int i = 0; i < count * width; ++i) values[i] = result_at(each[i / width], result + i % width);
  return rounded<T>(values);
}

template <class Sink, int count, class Each> ESTOC_DEVICE auto rounded_for(const Each* each) {
  constexpr int width = Sink::spec.kind == SinkKind::store_pairs ? 2 : 1;
  return reinterpret_bits<Vector<TypeOf<Sink::spec.element()>, count>>(
      rounded_results<TypeOf<Sink::spec.type>, count, width>(each, Sink::spec.result));
}

// For `count` elements from `at` on, along the dimension that `layout` makes contiguous. With a count above 1, they
// start on a multiple of it.
template <Layout layout, class Sink, int count, class Each>
ESTOC_DEVICE void store_to_sink(const SinkArgument& to, const Each (&each)[count], auto at) {
  constexpr SinkSpec sink = Sink::spec;
  if constexpr (!is_reduction(sink.kind)) {
    using Element = TypeOf<sink.element()>;
    constexpr bool row_major = layout == Layout::row_major;
    constexpr bool has_vectors = sink.aligned && sink.layout == layout && (row_major || sink.scattered == Axis::none);
    constexpr int length = has_vectors ? lesser<int>(count, 16 / sizeof(Element)) : 1;
    ESTOC_UNROLL
    for (int i = 0; i < count; i += length) {
      auto place = at;
      (row_major ? place.column : place.row) += i;
      if constexpr (sink.scattered == Axis::rows) place.row = to.indices[place.row];
      arch::store_if(place.row >= 0, reinterpret_cast<Vector<Element, length>*>(to.view.address<Element>(place)),
                     rounded_for<Sink, length>(each + i));
    }
  }
}

template <Layout layout>
ESTOC_DEVICE void store_to_sinks(const auto& /*epilogue*/, const auto& /*each*/, auto /*at*/) {}
template <Layout layout, class Function, class... Sinks>
ESTOC_DEVICE void store_to_sinks([[maybe_unused]] const WithSinks<Function, Sinks...>& epilogue,
                                 [[maybe_unused]] const auto& each, [[maybe_unused]] auto at) {
  (store_to_sink<layout, Sinks>(epilogue.sinks[Sinks::index], each, at), ...);
}

}  // namespace estoc::detail
