// Host only: the kernel arguments of a convolution.
#pragma once

#include <estoc/launch/binder.hpp>
#include <estoc/launch/conv_workspace.hpp>

namespace estoc::detail {

class ConvBinder : public Binder {
 public:
  using Binder::Binder;

  [[nodiscard]] RepackArguments repack(int operand) const { return repack_of(source(operand), operand); }

  [[nodiscard]] UnfoldArguments unfold(int operand) const {
    const OperandCopy& copy = *plan_.copies[operand];
    const UnfoldedImages images(implicit_, is_filter(shape_, operand));
    const int vector = kernel_.a.elements_in(16), tma_row = kernel_.a.elements_in(128);
    return {.grid = copy.grid,
            .from = view_of(array(operand), 1),
            .to = address(copy.range),
            .height = int(images.h.size),
            .width = int(images.w.size),
            .first_h = int(-images.h.padding),
            .first_w = int(-images.w.padding),
            .taps = int(images.h.taps),
            .stride = int(images.h.stride),
            .dilation = int(images.h.dilation),
            .channels = Divisor(u32(shape_.channels)),
            .pixel_vectors = Divisor(u32(implicit_.unfolding.pixel_pitch / vector)),
            .gap_start = images.gap != 0 ? int((images.row_length - tma_row) / vector) : 0,
            .gap_vectors = int(images.gap / vector)};
  }

  [[nodiscard]] ConvArguments main() const {
    const int halo = kernel_.conv.reuses_taps ? halo_pixels : 0;
    ConvArguments arguments{
        .a =
            is_wgrad() ? gradient_argument() : image_argument(0, implicit_.windows, implicit_.m, kernel_.tile.m + halo),
        .b = is_wgrad() ? image_argument(1, implicit_.windows, implicit_.n, kernel_.tile.k + halo) : filter_argument(),
        .d = result_argument(plan_.partial_sums ? partial_sum_matrices()
                                                : as_result_matrices(problem_.d, shape_).value_or(problem_.d)),
        .order = plan_.work.order,
        .split = split_workspace(),
        .stream_k = plan_.work.stream_k,
        .stride_phases = Divisor(u32(implicit_.stride_phases)),
        .wave = Divisor(plan_.multiprocessors)};
    if (kernel_.swapped) std::swap(arguments.a, arguments.b);
    // Scattered rows count the kernel's positions, which are not d's pixels.
    arguments.d.rows = int(kernel_.swapped ? implicit_.n : implicit_.m);
    return arguments;
  }

  [[nodiscard]] SplitKReduceArguments splitk_reduce() const {
    const PartialSums& partial = *plan_.partial_sums;
    const Dims d = shape_.d_extents();
    const i64 pitch = partial.pitch, tap = implicit_.n / shape_.taps();
    const Dims strides = !is_wgrad()                    ? Dims{d[1] * d[2] * pitch, d[2] * pitch, pitch}
                         : implicit_.unfolding.exists() ? Dims{pitch, shape_.channels, implicit_.unfolding.pixel_pitch}
                                                        : Dims{pitch, shape_.w().taps * tap, tap};
    return reduce_of(
        {address(partial.range), kernel_.accumulator(), d[2], d[3], strides[2], 1, {strides[0], strides[1]}});
  }

 protected:
  [[nodiscard]] bool is_wgrad() const { return shape_.pass == ConvPass::wgrad; }

  const ImplicitGemm& implicit_ = *plan_.tiled.conv;
  const ConvShape& shape_ = implicit_.shape;

 private:
  [[nodiscard]] const MatrixBatch& array(int operand) const { return operand == 0 ? problem_.a : problem_.b; }
  [[nodiscard]] bool is_unfolded(int operand) const {
    return plan_.copies[operand] && plan_.copies[operand]->kind == KernelKind::unfold;
  }

  // The view that a repack would copy; see `conv_operand_copy`.
  [[nodiscard]] MatrixBatch source(int operand) const {
    if (is_filter(shape_, operand)) return as_tap_matrices(problem_.b, shape_);
    if (operand == 0 && kernel_.swapped) return as_pixel_matrix(problem_.a, shape_.y_extents()).value_or(problem_.a);
    return array(operand);
  }

  // As images whose pixels are whole windows, which overlap.
  [[nodiscard]] MatrixBatch unfolded(int operand) const {
    const UnfoldedImages images(implicit_, is_filter(shape_, operand));
    return {.data = address(plan_.copies[operand]->range),
            .dtype = array(operand).dtype,
            .rows = images.w.outputs(),
            .columns = implicit_.loaded.channels,
            .row_stride = images.w.stride * implicit_.unfolding.pixel_pitch,
            .column_stride = 1,
            .batch_strides = {images.h.outputs() * images.row_length, images.row_length}};
  }

  // One matrix for each group.
  [[nodiscard]] MatrixBatch partial_sum_matrices() const {
    const PartialSums& partial = *plan_.partial_sums;
    const i64 rows = is_wgrad() ? implicit_.m : partial.rows;
    const i64 group_stride = is_wgrad() ? rows * partial.pitch : implicit_.n;
    return {
        .data = address(partial.range),
        .dtype = kernel_.accumulator(),
        .rows = rows,
        .columns = implicit_.n,
        .row_stride = partial.pitch,
        .column_stride = 1,
        .batch_strides = {partial.slices > 1 ? partial.rows * partial.pitch : 0, shape_.groups > 1 ? group_stride : 0}};
  }

  // What moves a window's corner on by `count` positions.
  static CornerStep corner_step(const Windows& windows, const StridedView& image, int count) {
    const Pixel by = windows.position(count);
    const i64 down = windows.h.stride * image.inner_batch_stride, across = windows.w.stride * image.row_stride;
    return {.h = by.h * windows.h.stride,
            .w = by.w * windows.w.stride,
            .offset = by.image * image.outer_batch_stride + by.h * down + by.w * across,
            .next_row = down - windows.w.positions.value * across,
            .next_image = image.outer_batch_stride - windows.h.positions.value * down};
  }

  // The side of the GEMM that is not K has `rows`, and one TMA load takes `pixels`.
  [[nodiscard]] WindowArgument image_argument(int operand, const Windows& windows, i64 rows, int pixels) const {
    const MatrixBatch image = is_unfolded(operand) ? unfolded(operand) : after_repack(array(operand), operand);
    WindowArgument argument{{without_map(image, {1, 1}), {}, {}},
                            windows,
                            0,
                            windows.channels,
                            corner_step(windows, view_of(image, 1), kernel_.tile.k)};
    argument.rows = int(rows);
    argument.columns = int(implicit_.k);
    if (kernel_.conv.overlaps_stages)
      argument.last_channel = int(image.columns - implicit_.unfolding.overlap - kernel_.tile.k);
    if (!plan_.loads_by_tma) return argument;
    const WindowAxis &h = windows.h, &w = windows.w;
    const int bytes = size_of(image.dtype);
    argument.map = encoder_.encode({.data = image.data,
                                    .element_bytes = bytes,
                                    .rank = 4,
                                    .extents = {u64(image.columns), u64(w.size), u64(h.size), u64(windows.images)},
                                    .byte_strides = {u64(image.row_stride * bytes), u64(image.batch_strides[1] * bytes),
                                                     u64(image.batch_strides[0] * bytes)},
                                    .box = {u32(128 / bytes), u32(pixels)},
                                    .swizzle = arch::Swizzle::bytes128,
                                    .round_to_tf32 = kernel_.math == Math::tf32,
                                    .im2col = {{short(w.lower), short(h.lower)},
                                               {short(upper_corner(w)), short(upper_corner(h))},
                                               {u8(w.stride), u8(h.stride)}}});
    return argument;
  }

  [[nodiscard]] WindowArgument filter_argument() const {
    const bool dgrad = shape_.pass == ConvPass::dgrad;
    const MatrixBatch taps = is_unfolded(1) ? as_tap_matrices(unfolded(1), shape_) : after_repack(source(1), 1);
    const BatchCounts counts{implicit_.loaded.h().taps, implicit_.loaded.w().taps};
    WindowArgument argument{operand_argument(taps, counts, kernel_.tile.n, kernel_.b.major),
                            implicit_.windows,
                            dgrad ? 0 : int(shape_.filters),
                            dgrad ? int(shape_.filters) : 0,
                            {}};
    // A tensor map's edge is that of the whole matrix, so within a group TMA loads whole tiles.
    const bool whole_tiles = plan_.loads_by_tma && !dgrad && shape_.groups > 1;
    argument.rows = int(whole_tiles ? round_up<i64>(implicit_.n, kernel_.tile.n) : implicit_.n);
    return argument;
  }

  // wgrad's dy.
  [[nodiscard]] WindowArgument gradient_argument() const {
    const Dims extents = shape_.y_extents();
    const OperandSpec& spec = plan_.operand_spec(0);
    if (spec.source == OperandSource::im2col_k) {
      const Windows pixels{forward_axis(ConvAxis::pointwise(extents[1])),
                           forward_axis(ConvAxis::pointwise(extents[2]), reused_taps - 1), int(shape_.images),
                           int(shape_.filters), Divisor(round_up<u32>(shape_.filters, 64))};
      return image_argument(0, pixels, implicit_.m, kernel_.tile.k);
    }
    const MatrixBatch dy = after_repack(source(0), 0);
    MatrixBatch matrices = transposed(kernel_.swapped ? dy : as_pixel_matrix(dy, extents).value_or(dy));
    matrices.rows = shape_.filters;
    matrices.batch_strides = {0, shape_.groups > 1 ? shape_.filters * matrices.row_stride : 0};
    return {
        operand_argument(matrices, plan_.tiled.extents.batches, plan_.tiled.config.tile.m, spec.major), {}, 0, 0, {}};
  }
};

}  // namespace estoc::detail
