// Host only: turns a convolution's plan into kernel arguments and launches.
#pragma once

#include <estoc/op/conv_arguments.hpp>
#include <estoc/op/conv_plan.hpp>
#include <estoc/op/launch_steps.hpp>

namespace estoc::detail {

// The problem as the kernel that applies the epilogue sees it.
inline GemmProblem as_written(const GemmProblem& problem, const GemmPlan& plan) {
  if (!problem.conv || plan.finishes || plan.kernel.config.schedule == Schedule::depthwise) return problem;
  return with_result_matrices(problem, *problem.conv).value_or(problem);
}

// What moves a corner on by `count` positions.
inline CornerStep corner_step(const Windows& windows, const StridedView& image, int count) {
  const Pixel by = windows.position(count);
  const i64 down = windows.h.stride * image.inner_batch_stride, across = windows.w.stride * image.row_stride;
  return {by.h * windows.h.stride, by.w * windows.w.stride,
          by.image * image.outer_batch_stride + by.h * down + by.w * across, down - windows.w.positions.value * across,
          image.outer_batch_stride - windows.h.positions.value * down};
}

// Applies the epilogue to the sums that a convolution's kernel has left. `strides` are theirs, along d's dimensions.
template <class Launcher>
void finish_convolution(const LaunchSteps<Launcher>& steps, const GemmProblem& problem, const Dims& strides,
                        i64 slice_stride) {
  const MatrixBatch& d = problem.d;
  const MatrixBatch sums{steps.sum_memory(), steps.plan.kernel.output, d.rows, d.columns, strides[2],
                         strides[3],         {strides[0], strides[1]}};
  const bool turns = d.rows > 1 && std::abs(d.row_stride) < std::abs(d.column_stride);
  if (turns && steps.plan.slices_to_finish() == 1 && steps.plan.kernel.variant.conv.pass != ConvPass::wgrad)
    return steps.finish_transposed(sums, d, kernel_batches(problem));
  steps.finish(sums, steps.plan.slices_to_finish(), slice_stride, d, kernel_batches(problem),
               turns ? Layout::column_major : Layout::row_major);
}

// `problem` is as written.
template <class Launcher> class ConvLaunch {
 public:
  ConvLaunch(Launcher& launcher, const GemmPlan& plan, const GemmProblem& problem, const ConvShape& shape,
             char* workspace)
      : steps_{launcher, plan, workspace},
        plan_(plan),
        problem_(problem),
        shape_(reduced(shape)),
        product_(shape_, plan.kernel),
        sums_(shape_, plan.kernel),
        groups_{1, shape.groups} {}

  void run() {
    if (plan_.slices > 0) multiply();
    if (plan_.finishes) finish_convolution(steps_, problem_, sum_strides(), sums_.rows * sums_.pitch);
  }

 private:
  [[nodiscard]] bool is_wgrad() const { return shape_.pass == ConvPass::wgrad; }

  [[nodiscard]] Dims sum_strides() const {
    const Dims d = shape_.d_extents();
    if (!is_wgrad()) return {d[1] * d[2] * sums_.pitch, d[2] * sums_.pitch, sums_.pitch, 1};
    if (plan_.unfolds) return {sums_.pitch, shape_.channels, unfolded_pitch(shape_, plan_.kernel), 1};
    const i64 tap = product_.n / shape_.taps();
    return {sums_.pitch, shape_.w.taps * tap, tap, 1};
  }

  [[nodiscard]] MatrixBatch sum_matrices() const {
    const i64 rows = is_wgrad() ? product_.m : sums_.rows, to_next_group = is_wgrad() ? rows * sums_.pitch : product_.n;
    return {steps_.sum_memory(),
            plan_.kernel.output,
            rows,
            product_.n,
            sums_.pitch,
            1,
            {plan_.slices_to_finish() > 1 ? sums_.rows * sums_.pitch : 0, shape_.groups > 1 ? to_next_group : 0}};
  }

  // The filter is unfolded as an image that holds one window, and has the `gap`.
  MatrixBatch unfolded(const MatrixBatch& array, i64 images, const ConvAxis& h, const ConvAxis& w, char* memory,
                       i64 gap = 0) {
    const i64 pitch = unfolded_pitch(shape_, plan_.kernel), length = unfolded_width(w) * pitch + gap;
    const int piece = plan_.kernel.inputs.in_bytes(16), line = plan_.kernel.inputs.in_bytes(128);
    steps_.stream(UnfoldArguments{
        line_grid(images, h.outputs(), length / piece, 64), view_of(array, 1), memory, int(h.size), int(w.size),
        int(-h.padding), int(-w.padding), int(h.taps), int(h.stride), int(h.dilation), Divisor(u32(shape_.channels)),
        Divisor(u32(pitch / piece)), gap != 0 ? int((length - line) / piece) : 0, int(gap / piece)});
    return {
        memory, array.dtype, w.outputs(), product_.shape.channels, w.stride * pitch, 1, {h.outputs() * length, length}};
  }

  // `operand` is 0 for a and 1 for b.
  MatrixBatch prepared_image(const MatrixBatch& array, const Dims& extents, int operand) {
    if ((operand == 0 ? plan_.a_bytes : plan_.b_bytes) == 0) return array;
    if (plan_.unfolds && operand == int(is_wgrad()))
      return unfolded(array, extents[0], shape_.h, shape_.w, operand == 0 ? steps_.workspace : steps_.b_memory());
    return steps_.repacked(array, Layout::row_major, {extents[0], extents[1]}, operand);
  }

  // The side of the product that is not K has `rows`, and a load takes `pixels`.
  WindowArgument image_argument(const MatrixBatch& array, const Windows& windows, i64 rows, int pixels) {
    WindowArgument argument{{without_map(array, {1, 1}), {}, {}},
                            windows,
                            0,
                            windows.channels,
                            corner_step(windows, view_of(array, 1), plan_.kernel.config.tile.k)};
    argument.rows = int(rows);
    argument.columns = int(product_.k);
    if (plan_.unfolds)
      argument.last_channel =
          int(std::max(array.columns - unfolded_overlap(shape_, plan_.kernel) - plan_.kernel.config.tile.k, 0LL));
    if (!plan_.kernel.uses_wgmma()) return argument;
    const WindowAxis &h = windows.h, &w = windows.w;
    const int bytes = size_of(array.dtype);
    argument.map =
        steps_.launcher.encode({.data = array.data,
                                .element_bytes = bytes,
                                .rank = 4,
                                .extents = {u64(array.columns), u64(w.size), u64(h.size), u64(windows.images)},
                                .byte_strides = {u64(array.row_stride * bytes), u64(array.batch_strides[1] * bytes),
                                                 u64(array.batch_strides[0] * bytes)},
                                .box = {u32(128 / bytes), u32(pixels)},
                                .swizzle = arch::Swizzle::bytes128,
                                .round_to_tf32 = plan_.kernel.inputs.math == Math::tf32,
                                .im2col = {{short(w.lower), short(h.lower)},
                                           {short(upper_corner(w)), short(upper_corner(h))},
                                           {u8(w.stride), u8(h.stride)}}});
    return argument;
  }

  WindowArgument filter_argument(const Geometry& g) {
    const bool dgrad = shape_.pass == ConvPass::dgrad;
    const i64 filters = shape_.groups * shape_.filters, r = shape_.h.taps, s = shape_.w.taps;
    const MatrixBatch w = plan_.unfolds ? unfolded(problem_.b, filters, {r, r, 0, 1, 1}, {s, s, 0, 1, 1},
                                                   steps_.b_memory(), unfolded_overlap(shape_, plan_.kernel))
                                        : problem_.b;
    MatrixBatch taps{
        w.data, w.dtype, filters, w.columns, w.batch_strides[0], w.column_stride, {w.batch_strides[1], w.row_stride}};
    if (dgrad) taps = transposed(taps);
    const BatchCounts counts{product_.shape.h.taps, product_.shape.w.taps};
    if (plan_.b_bytes != 0 && !plan_.unfolds) taps = steps_.repacked(taps, transposed(plan_.kernel.b), counts, 1);
    WindowArgument argument{steps_.operand(taps, counts, g.columns, g.b_major),
                            product_.windows,
                            dgrad ? 0 : int(shape_.filters),
                            dgrad ? int(shape_.filters) : 0,
                            {}};
    // TMA's edge is that of the whole matrix, so with groups it loads whole tiles.
    argument.rows = int(g.hopper && !dgrad && shape_.groups > 1 ? round_up<i64>(product_.n, g.columns) : product_.n);
    return argument;
  }

  WindowArgument gradient_argument(const Geometry& g, const MatrixBatch& dy) {
    const Dims extents = shape_.y_extents();
    if (g.conv.reuses_taps) {
      const Windows pixels{forward_axis({extents[1], 1, 0, 1, 1}),
                           forward_axis({extents[2], 1, 0, 1, 1}, reused_taps - 1), int(shape_.images),
                           int(shape_.filters), Divisor(round_up<u32>(shape_.filters, 64))};
      return image_argument(dy, pixels, product_.m, g.depth);
    }
    MatrixBatch matrices = transposed(as_pixel_matrix(dy, extents).value_or(dy));
    if (swapped_) matrices = steps_.repacked(matrices, Layout::row_major, {1, 1}, 0);
    matrices.rows = shape_.filters;
    matrices.batch_strides = {0, shape_.groups > 1 ? shape_.filters * matrices.row_stride : 0};
    return {steps_.operand(matrices, groups_, plan_.kernel.config.tile.m, plan_.kernel.a_major()), {}, 0, 0, {}};
  }

  void multiply() {
    const Geometry g = geometry_of(plan_.kernel);
    const int spare = g.conv.reuses_taps ? halo_pixels : 0, multiprocessors = steps_.launcher.multiprocessors();
    const MatrixBatch a = swapped_ ? problem_.a : prepared_image(problem_.a, shape_.a_extents(), 0);
    const MatrixBatch d = plan_.finishes ? sum_matrices() : problem_.d;
    const i64 rows = swapped_ ? product_.n : product_.m, columns = swapped_ ? product_.m : product_.n;
    ConvArguments arguments{
        is_wgrad() ? gradient_argument(g, a) : image_argument(a, product_.windows, product_.m, g.rows + spare),
        is_wgrad() ? image_argument(prepared_image(problem_.b, shape_.b_extents(), 1), product_.windows, product_.n,
                                    g.depth + spare)
                   : filter_argument(g),
        steps_.result(g, swapped_ ? transposed(d) : d, groups_),
        tile_order(g, plan_, rows, columns, product_.k, u32(shape_.groups), u32(product_.stride_phases))};
    if (swapped_) std::swap(arguments.a, arguments.b);
    arguments.d.rows = int(rows);
    arguments.stream_k = plan_.stream_k;
    if (plan_.counter_bytes != 0) arguments.split = steps_.cleared_split_workspace();
    arguments.stride_phases = Divisor(u32(product_.stride_phases));
    arguments.wave = Divisor(multiprocessors);
    steps_.launcher.launch(launch_shape(g, arguments.order, multiprocessors, plan_.stream_k), arguments);
  }

  LaunchSteps<Launcher> steps_;
  const GemmPlan& plan_;
  const GemmProblem& problem_;
  ConvShape shape_;
  ImplicitGemm product_;
  SumsShape sums_;
  BatchCounts groups_;
  bool swapped_ = swaps_operands(plan_.kernel);
};

}  // namespace estoc::detail
