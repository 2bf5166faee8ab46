// The product as a header-only template, for nvcc, HIP or the emulator: one Config, and the caller's own epilogue.
#pragma once

#include <estoc/launch/gemm_binder.hpp>
#include <estoc/launch/gemm_checks.hpp>
#include <estoc/launch/signature_of.hpp>
#include <estoc/op/template_launcher.hpp>

namespace estoc {
namespace detail {

// A template takes each matrix in the layout of its type, whatever its strides would also allow.
inline ProblemSignature template_signature(const Problem& problem, const GemmTraits& traits) {
  const BatchCounts batches = problem.kernel_batches();
  return gemm_signature(problem, traits.target, layout_info_in(problem.a, layout_of(traits.a.major), batches),
                        layout_info_in(transposed(problem.b), layout_of(traits.b.major), batches),
                        layout_info_in(problem.d, traits.d.layout, batches));
}

// For a completed config. A refusal is a compile error.
template <GemmTraits traits, Config config, bool is_fallback = false, Alignments alignments = Alignments::both,
          class Epilogue>
void run_gemm_template(const Problem& problem, const ProblemSignature& signature, const Epilogue& epilogue,
                       TemplateStream stream, int split_k) {
  constexpr GemmTraits placed = with_place_of_epilogue(traits, config);
  if constexpr (refusal(placed, config, template_shared_limit) == nullptr)
    TemplateLauncher<placed, config, Epilogue, is_fallback, alignments>(epilogue, epilogue, stream)
        .template run<GemmBinder>(problem, signature, split_k);
}

template <GemmTraits traits, Config given, bool is_fallback = false, class Epilogue>
void run_gemm_config(const Problem& problem, const ProblemSignature& signature, const Epilogue& epilogue,
                     TemplateStream stream) {
  const double results = double(problem.kernel_batches().total()) * double(problem.m()) * double(problem.n());
  split_if_long<given, traits, template_config(given, traits)>(problem.k(), results, [&]<Config config>(int split_k) {
    run_gemm_template<traits, config, is_fallback>(problem, signature, epilogue, stream, split_k);
  });
}

constexpr Config with_alignment(Config config, int alignment) {
  config.alignment = alignment;
  return config;
}

template <GemmTraits traits, Config config, class Epilogue>
void run_gemm(const Problem& problem, const Epilogue& epilogue, TemplateStream stream) {
  if (problem.empty()) return;
  check_gpu_extents(problem);
  const ProblemSignature signature = template_signature(problem, traits);
  if constexpr (config.schedule == Schedule::gemv && config.alignment == 0) {
    // A repack would cost as much as the product, so there is one kernel for aligned arrays and one for any.
    constexpr Config wide = with_alignment(config, 16 / size_of(traits.a.type));
    if (GemvRules::widest_alignment(signature, GemvRules::swaps_operands(template_config(wide, traits))) ==
        wide.alignment)
      return run_gemm_config<traits, wide>(problem, signature, epilogue, stream);
  }
  if constexpr (needs_wgmma(template_config(config, traits)))
    if (needs_fallback<config, traits, Epilogue>())
      if constexpr (config.schedule == Schedule::automatic)
        return run_gemm_config<traits, fallback_config(config), true>(problem, signature, epilogue, stream);
  run_gemm_config<traits, config>(problem, signature, epilogue, stream);
}

// The product of a and b, and the shape of its results, before it has outputs.
inline std::pair<Problem, Dims> gemm_without_outputs(const Tensor& a, const Tensor& b, bool takes_two_columns) {
  check_view("a", a);
  check_view("b", b);
  Dims shape = result_shape(a.shape, b.shape, nullptr);
  i64& columns = shape[shape.size() - 1];
  if (takes_two_columns && columns % 2 != 0)
    raise<ArgumentError>("b has ", columns, " columns, but ByHalves and ByPairs need an even number");
  columns /= takes_two_columns ? 2 : 1;
  return {as_problem(a, b, without_memory(shape), batch_of(shape, a, b)), shape};
}

}  // namespace detail

// Each output takes the next of the Results that epilogue(sum, at) gives. Otherwise as below.
template <Config config, Math math = Math::exact, class A, Layout a_layout, class B, Layout b_layout, class... Each,
          class Epilogue = Identity>
void gemm(const Matrix<A, a_layout>& a, const Matrix<B, b_layout>& b, const Outputs<Each...>& outputs,
          const Epilogue& epilogue = {}, void* stream = nullptr) {
  using namespace detail;
  using Function = ToOutputs<Epilogue, typename FormOf<Each>::Type...>;
  require_template_types<math, A, B, float>();
  constexpr GemmTraits traits =
      Function::traits_from(template_traits<math, A, a_layout, B, b_layout, float, Layout::row_major>);
  auto [problem, shape] = gemm_without_outputs(a, b, traits.d.takes_two_columns());
  if (Function::gated && b_layout == Layout::row_major && problem.n() * sizeof(B) % 16 != 0)
    raise<ArgumentError>("with ByHalves, half a row of b must be a multiple of 16 bytes; store b column-major");
  problem.epilogue.gated = Function::gated;
  problem.epilogue.interleaved = Function::interleaved;
  problem.epilogue.partial_type = Function::partial_type(traits.accumulator());
  OutputBinder binder(problem, shape, {{{"a", a}, {"b", b}}}, [](const Tensor& array, const Problem& whole) {
    return as_matrices(array, true, true, whole.batch.size());
  });
  std::apply([&](const Each&... each) { (binder.add(each), ...); }, outputs.each);
  run_gemm<traits, config>(problem, Function{epilogue}, {stream});
}

// d[at] = epilogue(sum, at) for the product of a and b in device memory, on a cudaStream_t or hipStream_t. Fields that
// `config` leaves out get fixed defaults; there is no planner here.
template <Config config, Math math, class A, Layout a_layout, class B, Layout b_layout, class D, Layout d_layout,
          class Epilogue = Identity>
void gemm(const Matrix<A, a_layout>& a, const Matrix<B, b_layout>& b, const Matrix<D, d_layout>& d,
          const Epilogue& epilogue = {}, void* stream = nullptr) {
  using namespace detail;
  if constexpr (takes_halves<Epilogue> || takes_pairs<Epilogue>) {
    gemm<config, math>(a, b, Outputs{d}, epilogue, stream);
  } else {
    require_template_types<math, A, B, D>();
    const Problem problem = describe_gemm(a, b, nullptr, d, "d");
    check_overlap(a, b, nullptr, d, "d");
    constexpr GemmTraits traits = template_traits<math, A, a_layout, B, b_layout, D, d_layout>;
    run_gemm<traits, config>(problem, epilogue, {stream});
  }
}

template <Config config, class A, Layout a_layout, class B, Layout b_layout, class D, Layout d_layout,
          class Epilogue = Identity>
void gemm(const Matrix<A, a_layout>& a, const Matrix<B, b_layout>& b, const Matrix<D, d_layout>& d,
          const Epilogue& epilogue = {}, void* stream = nullptr) {
  gemm<config, Math::exact>(a, b, d, epilogue, stream);
}

}  // namespace estoc
