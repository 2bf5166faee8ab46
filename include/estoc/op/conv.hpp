// Convolutions as header-only templates, for nvcc, HIP or the emulator: one Config, and the caller's own epilogue.
#pragma once

#include <concepts>

#include <estoc/launch/conv_binder.hpp>
#include <estoc/launch/conv_checks.hpp>
#include <estoc/launch/signature_of.hpp>
#include <estoc/op/template_launcher.hpp>

namespace estoc {

// A dense array with one to three spatial axes: (N, ..., C), or a filter's (K, ..., C / groups).
template <class T, int rank> struct ChannelsLast {
  static_assert(rank >= 1 && rank <= 3, "give 3, 4 or 5 extents, for one to three spatial axes");

  T* data;
  std::array<i64, rank + 2> extents;

  template <std::integral... Extents>
    requires(sizeof...(Extents) == rank + 2)
  ChannelsLast(T* first, Extents... all) : data(first), extents{i64(all)...} {}

  [[nodiscard]] Tensor tensor() const {
    Dims shape;
    for (const i64 extent : extents) shape.push_back(extent);
    return {data, dtype_of<T>, shape, detail::dense_strides(shape)};
  }
};
template <class T, class... Extents> ChannelsLast(T*, Extents...) -> ChannelsLast<T, int(sizeof...(Extents)) - 2>;

namespace detail {

template <class T, int rank> struct FormOf<ChannelsLast<T, rank>> : FormOf<Matrix<T, Layout::row_major>> {};

// Gives an epilogue its pixel and channel, from a coordinate in a batch of groups or of the images' rows.
template <class Epilogue> struct AtPixels {
  Epilogue epilogue;
  int batch_rows, batch_columns;

  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, Coordinate at) const -> decltype(epilogue(sum, at)) {
    return epilogue(sum, Coordinate{0, at.batch * batch_rows + at.row, at.batch * batch_columns + at.column});
  }
};

template <HasOutputs Epilogue> struct AtPixels<Epilogue> : Epilogue {
  int batch_rows, batch_columns;

  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, Sum second, Coordinate at) const {
    return Epilogue::operator()(sum, second,
                                Coordinate{0, at.batch * batch_rows + at.row, at.batch * batch_columns + at.column});
  }
};

// What is known of a convolution before its config. Which shapes of wgrad can write dw directly is known only at run
// time, and dw is small, so a template always leaves that to splitk_reduce.
template <Math math, ConvPass pass, class A, class B, class D> constexpr GemmTraits conv_template_traits(int rank) {
  GemmTraits traits = template_traits<math, A, Layout::row_major, B, Layout::row_major, D, Layout::row_major>;
  traits.a.major = pass == ConvPass::wgrad ? arch::Major::mn : arch::Major::k;
  traits.b.major = pass == ConvPass::fprop ? arch::Major::k : arch::Major::mn;
  traits.conv = {.exists = true, .pass = pass, .rank = std::max(rank, 2)};
  traits.epilogue_in_reduce = pass == ConvPass::wgrad;
  return traits;
}

constexpr Config conv_template_config(Config config, const GemmTraits& traits) {
  const bool suits_wgmma =
      traits.math != Math::tf32x3 && (traits.conv.pass != ConvPass::wgrad || traits.input_bytes() == 2);
  if (config.schedule == Schedule::automatic && !suits_wgmma) config.schedule = Schedule::multistage;
  config = template_config(config, traits);
  if (!needs_wgmma(config) && config.addressing == Addressing::automatic) config.addressing = Addressing::optimized;
  return config;
}

// In place of the family's `conv_spec`, which needs the shape.
constexpr GemmTraits with_conv_spec(GemmTraits traits, const Config& config, bool stride_phases) {
  ConvSpec& conv = traits.conv;
  conv.addressing = config.addressing;
  conv.stride_phases = stride_phases;
  conv.reuses_taps = needs_wgmma(config) && conv.pass != ConvPass::wgrad && config.tile.k > traits.inputs_in(128);
  return traits;
}

// For a completed config. A refusal is a compile error.
template <GemmTraits traits, Config config, bool is_fallback, Alignments alignments = Alignments::both, class Epilogue>
void run_conv_template(const Problem& problem, const ProblemSignature& signature, const Epilogue& epilogue,
                       TemplateStream stream, int split_k) {
  constexpr GemmTraits placed = with_place_of_epilogue(traits, config);
  if constexpr (refusal(placed, config, template_shared_limit) != nullptr) {
    return;
  } else if constexpr (HasSources<Epilogue>) {  // which takes no coordinates
    TemplateLauncher<placed, config, Epilogue, is_fallback, alignments>(epilogue, epilogue, stream)
        .template run<ConvBinder>(problem, signature, split_k);
  } else {
    const AtPixels<Epilogue> in_groups{epilogue, 0, int(problem.d.columns / problem.conv()->groups)},
        in_rows{epilogue, int(problem.d.rows), 0};
    TemplateLauncher<placed, config, AtPixels<Epilogue>, is_fallback, alignments>(in_groups, in_rows, stream)
        .template run<ConvBinder>(problem, signature, split_k);
  }
}

template <GemmTraits base, Config given, bool is_fallback, class Epilogue>
void run_conv_config(const Problem& problem, const Epilogue& epilogue, void* stream) {
  constexpr Config whole_k = conv_template_config(given, base);
  const ProblemSignature signature = conv_signature(problem, base.target);
  const auto run = [&]<GemmTraits traits>() {
    const i64 k = make_tiled_gemm(signature, traits, conv_template_config(given, base)).extents.k;
    const auto results = double(product(problem.conv()->d_extents()));
    split_if_long<given, traits, conv_template_config(given, base)>(k, results, [&]<Config config>(int split_k) {
      run_conv_template<traits, config, is_fallback>(problem, signature, epilogue, {stream}, split_k);
    });
  };
  constexpr GemmTraits plain = with_conv_spec(base, whole_k, false);
  if constexpr (plain.conv.pass == ConvPass::dgrad && !plain.conv.reuses_taps)
    if (signature.conv->shape.has_stride_phases())
      return run.template operator()<with_conv_spec(base, whole_k, true)>();
  run.template operator()<plain>();
}

// The arrays are a, b and d, channels last.
template <Config config, Math math, ConvPass pass, class A, class B, class D>
Problem conv_problem(const std::array<Tensor, 3>& arrays, int rank, const ConvParameters& parameters,
                     bool may_crop = false) {
  require_template_types<math, A, B, D>();
  static_assert(sizeof(A) == sizeof(B), "a convolution takes no mixed inputs");
  static_assert(sizeof(A) > 1 || (pass == ConvPass::fprop && is_integer(dtype_of<A>)),
                "the only 8-bit inputs of a convolution are the integers of fprop");
  static_assert(config.schedule != Schedule::depthwise,
                "the depthwise kernel is compiled for each filter; use the call");
  constexpr bool fprop = pass == ConvPass::fprop, wgrad = pass == ConvPass::wgrad;
  constexpr const char* names[] = {fprop ? "x" : "dy", wgrad ? "x" : "w", fprop ? "y" : wgrad ? "dw" : "dx"};
  const ConvShape shape =
      conv_shape_of({pass, parameters, ConvLayout::nhwc, rank, {}, may_crop}, {names[0], arrays[0].shape},
                    {names[1], arrays[1].shape}, {names[2], arrays[2].shape});
  check_result_shape(arrays[2], in_layout(shape.d_extents(), ConvLayout::nhwc, rank), names[2]);
  for (int i = 0; i < 3; ++i) check_view(names[i], arrays[i]);
  for (int i = 0; i < 2; ++i) check_apart(names[i], arrays[i], false, arrays[2], names[2]);
  const auto whole = [&](int i) { return as_channels_last(arrays[i], ConvLayout::nhwc); };
  return {.kind = shape, .batch = batch_of(shape), .a = {whole(0)}, .b = {whole(1)}, .d = whole(2), .math = math};
}

template <GemmTraits traits, Config config, class Epilogue>
void run_conv(const Problem& problem, const Epilogue& epilogue, void* stream) {
  if (problem.empty()) return;
  check_gpu_extents(problem);
  if constexpr (needs_wgmma(conv_template_config(config, traits)))
    if (needs_fallback<config, traits, Epilogue>())
      if constexpr (config.schedule == Schedule::automatic)
        return run_conv_config<traits, fallback_config(config), true>(problem, epilogue, stream);
  run_conv_config<traits, config, false>(problem, epilogue, stream);
}

template <Config config, Math math, ConvPass pass, class A, class B, class D, int rank, class Epilogue>
void convolve(const ChannelsLast<A, rank>& a, const ChannelsLast<B, rank>& b, const ChannelsLast<D, rank>& d,
              const ConvParameters& parameters, const Epilogue& epilogue, void* stream) {
  constexpr GemmTraits traits = conv_template_traits<math, pass, A, B, D>(rank);
  run_conv<traits, config>(
      conv_problem<config, math, pass, A, B, D>({a.tensor(), b.tensor(), d.tensor()}, rank, parameters), epilogue,
      stream);
}

template <Config config, Math math, ConvPass pass, class A, class B, class D, int rank, class... Rest, class Epilogue>
void convolve(const ChannelsLast<A, rank>& a, const ChannelsLast<B, rank>& b,
              const Outputs<ChannelsLast<D, rank>, Rest...>& outputs, const ConvParameters& parameters,
              const Epilogue& epilogue, void* stream) {
  using Function = ToOutputs<Epilogue, typename FormOf<ChannelsLast<D, rank>>::Type, typename FormOf<Rest>::Type...>;
  static_assert(!Function::gated && !Function::interleaved && ((FormOf<Rest>::Type::over != Over::columns) && ...),
                "a convolution's template takes neither ByHalves nor ByPairs, and reduces over its rows or everything");
  constexpr GemmTraits traits = Function::traits_from(conv_template_traits<math, pass, A, B, D>(rank));
  const ChannelsLast<D, rank>& first = std::get<0>(outputs.each);
  Problem problem =
      conv_problem<config, math, pass, A, B, D>({a.tensor(), b.tensor(), first.tensor()}, rank, parameters);
  problem.epilogue.partial_type = Function::partial_type(traits.accumulator());
  OutputBinder binder(
      problem, first.tensor().shape, {{{"an input", a.tensor()}, {"an input", b.tensor()}}},
      [](const Tensor& array, const Problem& /*whole*/) { return as_channels_last(array, ConvLayout::nhwc); });
  const auto add = [&](const auto& output) {
    if constexpr (requires { output.tensor(); })
      binder.add(output.tensor());
    else
      binder.add(output);
  };
  std::apply([&](const auto&... each) { (add(each), ...); }, outputs.each);
  run_conv<traits, config>(problem, Function{epilogue}, stream);
}

}  // namespace detail

// Each writes epilogue(sum, at) to its last array, in device memory, on a cudaStream_t or hipStream_t. `at.column` is
// the index of that array's last dimension, and `at.row` counts through the others. Fields that `config` leaves out get
// fixed defaults; there is no planner here.
template <Config config, Math math = Math::exact, class X, class W, class Y, int rank, class Epilogue = Identity>
void conv(const ChannelsLast<X, rank>& x, const ChannelsLast<W, rank>& w, const ChannelsLast<Y, rank>& y,
          const ConvParameters& parameters = {}, const Epilogue& epilogue = {}, void* stream = nullptr) {
  detail::convolve<config, math, ConvPass::fprop>(x, w, y, parameters, epilogue, stream);
}

template <Config config, Math math = Math::exact, class Y, class W, class X, int rank, class Epilogue = Identity>
void conv_dgrad(const ChannelsLast<Y, rank>& dy, const ChannelsLast<W, rank>& w, const ChannelsLast<X, rank>& dx,
                const ConvParameters& parameters = {}, const Epilogue& epilogue = {}, void* stream = nullptr) {
  detail::convolve<config, math, ConvPass::dgrad>(dy, w, dx, parameters, epilogue, stream);
}

template <Config config, Math math = Math::exact, class Y, class X, class W, int rank, class Epilogue = Identity>
void conv_wgrad(const ChannelsLast<Y, rank>& dy, const ChannelsLast<X, rank>& x, const ChannelsLast<W, rank>& dw,
                const ConvParameters& parameters = {}, const Epilogue& epilogue = {}, void* stream = nullptr) {
  detail::convolve<config, math, ConvPass::wgrad>(dy, x, dw, parameters, epilogue, stream);
}

// With Outputs in place of y or dx. The first of them is an array, and each takes the next of the epilogue's Results.
template <Config config, Math math = Math::exact, class X, class W, int rank, class... Each, class Epilogue>
void conv(const ChannelsLast<X, rank>& x, const ChannelsLast<W, rank>& w, const Outputs<Each...>& outputs,
          const ConvParameters& parameters, const Epilogue& epilogue, void* stream = nullptr) {
  detail::convolve<config, math, ConvPass::fprop>(x, w, outputs, parameters, epilogue, stream);
}

template <Config config, Math math = Math::exact, class Y, class W, int rank, class... Each, class Epilogue>
void conv_dgrad(const ChannelsLast<Y, rank>& dy, const ChannelsLast<W, rank>& w, const Outputs<Each...>& outputs,
                const ConvParameters& parameters, const Epilogue& epilogue, void* stream = nullptr) {
  detail::convolve<config, math, ConvPass::dgrad>(dy, w, outputs, parameters, epilogue, stream);
}

}  // namespace estoc
