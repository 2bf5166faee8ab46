// The functor that a template's kernel gets: the caller's own, or for Outputs that with their sinks.
#pragma once

#include <numeric>

#include <estoc/launch/sink_binder.hpp>
#include <estoc/op/outputs.hpp>
#include <estoc/op/template_sources.hpp>

namespace estoc::detail {

template <class Epilogue>
concept HasOutputs = requires { typename Epilogue::FormList; };

// Then the slices of an integer product are added without wrapping.
template <class Epilogue> constexpr bool takes_i64() {
  if constexpr (HasSources<Epilogue>)
    return true;
  else if constexpr (HasOutputs<Epilogue>)
    return takes_i64<decltype(Epilogue::epilogue)>();
  else if constexpr (takes_halves<Epilogue> || takes_pairs<Epilogue>)
    return std::is_invocable_v<const decltype(Epilogue::function)&, i64, i64, Coordinate>;
  else
    return std::is_invocable_v<const Epilogue&, i64, Coordinate>;
}

// A kernel that cannot apply an epilogue leaves it to splitk_reduce.
constexpr GemmTraits with_place_of_epilogue(GemmTraits traits, const Config& config) {
  traits.epilogue_in_reduce |= !with_rules(config, [&](auto rules) { return rules.applies_epilogue(traits, config); });
  return traits;
}

// Whether all the arrays that it stores take vectors.
template <class Epilogue> bool has_aligned_sinks(const Problem& problem) {
  if constexpr (HasOutputs<Epilogue>) {
    const Sink* sink = problem.epilogue.sinks.data();
    const auto is_aligned = [&]<class Form>(Form) {
      const MatrixBatch& array = sink++->array;
      return is_reduction(Form::kind) || takes_vector_stores(layout_info_in(array, Form::layout, {1, 1}), array.dtype);
    };
    return std::apply([&](auto... forms) { return (is_aligned(forms) && ...); }, typename Epilogue::FormList{});
  }
  return true;
}

// Where the epilogue is applied, and what its sinks need to know of that kernel.
struct SinkPlace {
  bool in_reduce, swapped, aligned;
  DType partial_type;
};

template <class Forms, std::size_t index> constexpr SinkSpec template_sink(SinkPlace place) {
  using Form = std::tuple_element_t<index, Forms>;
  const auto counts = std::apply([](auto... forms) { return std::array{decltype(forms)::results...}; }, Forms{});
  SinkSpec sink{Form::kind,    std::accumulate(counts.begin(), counts.begin() + index, 0),
                Form::type,    Form::layout,
                place.aligned, Form::scattered};
  if (is_reduction(Form::kind)) {
    const SinkInfo info{Form::kind, Form::over == Over::columns, Form::over == Over::rows};
    sink = {.kind = sink.kind,
            .result = sink.result,
            .type = place.partial_type,
            .reduced = axis_to_reduce(info, Ragged::none, place.swapped)};
  }
  KernelSpec kernel{};
  kernel.swapped = place.swapped;
  return place.in_reduce ? in_splitk_reduce(sink) : in_main_kernel(sink, kernel);
}

template <class Forms, std::size_t index, SinkPlace place> struct TemplateSink {
  static constexpr SinkSpec spec = template_sink<Forms, index>(place);
  using Type =
      SinkType<int(index), spec.kind, spec.result, spec.type, spec.layout, spec.aligned, spec.scattered, spec.reduced>;
};

template <SinkPlace place, class Epilogue, std::size_t... index>
auto with_sinks(const Epilogue& epilogue, const SinkBinder& binder, std::index_sequence<index...> /*all*/) {
  using Forms = typename Epilogue::FormList;
  return WithSinks<InCallersOrientation<Epilogue, place.swapped>, typename TemplateSink<Forms, index, place>::Type...>{
      {binder.argument(index, TemplateSink<Forms, index, place>::spec)...}, {epilogue}};
}

template <SinkPlace place, class Epilogue>
auto kernel_epilogue(const Epilogue& epilogue, [[maybe_unused]] const SinkBinder& binder) {
  if constexpr (HasOutputs<Epilogue>)
    return with_sinks<place>(epilogue, binder,
                             std::make_index_sequence<std::tuple_size_v<typename Epilogue::FormList>>{});
  else
    return epilogue;
}

}  // namespace estoc::detail
