// Convolution as header-only templates, for nvcc, HIP or the emulator: one Config, and the caller's own epilogue.
#pragma once

#include <estoc/op/conv_kernel.hpp>
#include <estoc/op/conv_launch.hpp>
#include <estoc/op/conv_problem.hpp>
#include <estoc/op/template_launcher.hpp>

namespace estoc {

// A dense array, channels last: (N, H, W, C), or a filter's (K, R, S, C / groups).
template <class T> struct Images {
  T* data;
  i64 count, height, width, channels;

  [[nodiscard]] Tensor tensor() const {
    return {data,
            dtype_of<T>,
            {count, height, width, channels},
            {height * width * channels, width * channels, channels, 1}};
  }
};
template <class T> Images(T*, i64, i64, i64, i64) -> Images<T>;

namespace detail {

// Gives an epilogue its pixel and channel, from a coordinate in a batch of groups or of the images' rows.
template <class Epilogue> struct AtPixels {
  Epilogue epilogue;
  int batch_rows, batch_columns;

  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, Coordinate at) const -> decltype(epilogue(sum, at)) {
    return epilogue(sum, Coordinate{0, at.batch * batch_rows + at.row, at.batch * batch_columns + at.column});
  }
};

// wgrad's result is small, and which of its shapes can be written at once is known only at run time.
template <Config given, Math math, ConvPass pass, bool stride_phases, class A, class B, class D>
constexpr KernelSpec conv_template_spec() {
  constexpr bool wgrad = pass == ConvPass::wgrad;
  constexpr Config config = [] {
    Config chosen = given;
    if (chosen.schedule == Schedule::automatic && (math == Math::tf32x3 || (wgrad && sizeof(A) != 2)))
      chosen.schedule = Schedule::multistage;
    return chosen;
  }();
  KernelSpec spec = template_spec < config, math, A, wgrad ? Layout::column_major : Layout::row_major, B,
             pass == ConvPass::fprop ? Layout::column_major : Layout::row_major, D,
             Layout::row_major > ({true, pass, stride_phases, false, wgrad});
  spec.variant.conv.reuses_taps =
      spec.uses_wgmma() && !wgrad && spec.config.tile.k == reused_taps * spec.inputs.in_bytes(128);
  if (!spec.uses_wgmma() && spec.config.addressing == Addressing::automatic)
    spec.config.addressing = Addressing::optimized;
  return spec;
}

template <KernelSpec wanted, bool is_fallback, class Epilogue>
void run_conv_template(const GemmProblem& problem, const ConvShape& shape, const Epilogue& epilogue, void* stream,
                       int split_k) {
  if constexpr (refusal(kernel_for(wanted), template_shared_limit) == nullptr) {  // a refusal is a compile error
    const auto [conv, forms] = conv_forms_of(problem, shape);
    if (const char* reason = refusal(wanted, conv, forms))
      raise<ArgumentError>("config cannot serve this convolution: ", reason);
    const AtPixels<Epilogue> in_groups{epilogue, 0, int(problem.d.columns / shape.groups)},
        in_rows{epilogue, int(problem.d.rows), 0};
    const bool aligned =
        wanted.leaves_sums() ? has_aligned_sums(shape, wanted) : takes_wide_stores(forms.d, wanted.output);
    TemplateLauncher<wanted, AtPixels<Epilogue>, is_fallback> launcher{in_groups, in_rows, stream, aligned};
    KernelSpec spec = launcher.spec(aligned);
    spec.config.split_k = split_k;
    const GemmPlan plan = plan_steps(conv, forms, spec, launcher.multiprocessors());
    const TemplateWorkspace workspace(plan.workspace_bytes(), stream);
    const GemmProblem written = as_written(problem, plan);
    ConvLaunch(launcher, plan, written, shape, workspace.data()).run();
  }
}

template <Config config, Math math, ConvPass pass, bool is_fallback, class A, class B, class D, class Epilogue>
void run_conv_config(const GemmProblem& problem, const ConvShape& shape, const Epilogue& epilogue, void* stream) {
  const auto run = [&]<KernelSpec wanted>() {
    const i64 k = ImplicitGemm(reduced(shape), wanted).k;
    split_if_long<config, wanted>(k, double(product(shape.d_extents())), [&]<KernelSpec spec>(int split_k) {
      run_conv_template<spec, is_fallback>(problem, shape, epilogue, stream, split_k);
    });
  };
  constexpr KernelSpec plain = conv_template_spec<config, math, pass, false, A, B, D>();
  if constexpr (pass == ConvPass::dgrad && !plain.variant.conv.reuses_taps)
    if (has_stride_phases(reduced(shape)))
      return run.template operator()<conv_template_spec<config, math, pass, true, A, B, D>()>();
  run.template operator()<plain>();
}

template <Config config, Math math, ConvPass pass, class A, class B, class D, class Epilogue>
void convolve(const Images<A>& a, const Images<B>& b, const Images<D>& d, const ConvGeometry& geometry,
              const Epilogue& epilogue, void* stream) {
  require_template_types<math, A, B, D>();
  static_assert(sizeof(A) > 1 || (pass == ConvPass::fprop && is_integer(dtype_of<A>)),
                "the only 8-bit inputs of a convolution are the integers of fprop");
  static_assert(config.schedule != Schedule::depthwise,
                "the depthwise kernel is compiled for each filter; use the call");
  constexpr const char* all_names[][3] = {{"x", "w", "y"}, {"dy", "w", "dx"}, {"dy", "x", "dw"}};
  const auto& names = all_names[int(pass)];
  const Tensor arrays[] = {a.tensor(), b.tensor(), d.tensor()};
  const ConvShape shape = conv_shape_of({pass, geometry, ConvLayout::nhwc}, {names[0], arrays[0].shape},
                                        {names[1], arrays[1].shape}, {names[2], arrays[2].shape});
  check_result_shape(arrays[2], shape.d_extents(), names[2]);
  for (int i = 0; i < 3; ++i) check_view(names[i], arrays[i]);
  for (int i = 0; i < 2; ++i) check_apart(names[i], arrays[i], false, arrays[2], names[2]);
  const auto whole = [&](int i) { return as_channels_last(arrays[i], ConvLayout::nhwc); };
  const GemmProblem problem{
      .batch = {d.count, d.height}, .a = whole(0), .b = whole(1), .d = whole(2), .math = math, .conv = shape};
  if (problem.empty()) return;
  check_gpu_extents(shape);
  constexpr KernelSpec wanted = conv_template_spec<config, math, pass, false, A, B, D>();
  if constexpr (wanted.uses_wgmma())
    if (needs_fallback<config, wanted, Epilogue>())
      if constexpr (config.schedule == Schedule::automatic)
        return run_conv_config<fallback_config(config), math, pass, true, A, B, D>(problem, shape, epilogue, stream);
  run_conv_config<config, math, pass, false, A, B, D>(problem, shape, epilogue, stream);
}

}  // namespace detail

// Each writes epilogue(sum, at) to its last array, in device memory, on a cudaStream_t or hipStream_t. `at.column` is
// the index of that array's last dimension, and `at.row` counts through the other three. Fields that `config` leaves
// out get fixed defaults; there is no planner here.
template <Config config, Math math = Math::exact, class X, class W, class Y, class Epilogue = Identity>
void conv2d(const Images<X>& x, const Images<W>& w, const Images<Y>& y, const ConvGeometry& geometry = {},
            const Epilogue& epilogue = {}, void* stream = nullptr) {
  detail::convolve<config, math, ConvPass::fprop>(x, w, y, geometry, epilogue, stream);
}

template <Config config, Math math = Math::exact, class Y, class W, class X, class Epilogue = Identity>
void conv2d_dgrad(const Images<Y>& dy, const Images<W>& w, const Images<X>& dx, const ConvGeometry& geometry = {},
                  const Epilogue& epilogue = {}, void* stream = nullptr) {
  detail::convolve<config, math, ConvPass::dgrad>(dy, w, dx, geometry, epilogue, stream);
}

template <Config config, Math math = Math::exact, class Y, class X, class W, class Epilogue = Identity>
void conv2d_wgrad(const Images<Y>& dy, const Images<X>& x, const Images<W>& dw, const ConvGeometry& geometry = {},
                  const Epilogue& epilogue = {}, void* stream = nullptr) {
  detail::convolve<config, math, ConvPass::wgrad>(dy, x, dw, geometry, epilogue, stream);
}

}  // namespace estoc
