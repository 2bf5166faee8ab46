// Host only: the kernel arguments of a convolution.
#pragma once

#include <estoc/launch/binder.hpp>
#include <estoc/launch/conv_workspace.hpp>

namespace estoc::detail {

class ConvBinder : public Binder {
 public:
  using Binder::Binder;

  [[nodiscard]] RepackArguments repack(int operand) const {
    const OperandCopy& copy = *plan_.copies[operand];
    Dims extents = extents_of(operand), strides = strides_of(array(operand));
    if (copy.joins_pixels) {
      strides = {strides[0], joined(array(operand), extents, 1, shape_.rank + 1).value_or(JoinedDimension{}).stride,
                 array(operand).column_stride};
      extents = with_joined_pixels(extents);
    }
    if (copy.order != ImageOrder::cnhw) {
      extents = in_order(extents, copy.order);
      const MatrixBatch source = restrided(array(operand), extents, in_order(strides, copy.order));
      return {copy.grid,
              view_of(source, batch_part(extents)),
              int(source.columns),
              address(copy.range),
              operand,
              Divisor(max_gpu_extent)};
    }
    // A row has one channel of all the images.
    const MatrixBatch rows = transposed(pixel_matrix(array(operand), copy.repack.by_elements));
    return {copy.grid,           view_of(rows, 1), int(shape_.output_pixels()),
            address(copy.range), operand,          Divisor(u32(extents[1]))};
  }

  [[nodiscard]] UnfoldArguments unfold(int operand) const {
    const OperandCopy& copy = *plan_.copies[operand];
    const UnfoldedImages images(implicit_, is_filter(shape_, operand));
    const int vector = kernel_.a.elements_in(16);
    return {.grid = copy.grid,
            .from = view_of(array(operand), batch_part(extents_of(operand))),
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
            .gap_start = images.gap != 0 ? int((images.row_length - implicit_.unfolding.stage_k) / vector) : 0,
            .gap_vectors = int(images.gap / vector)};
  }

  [[nodiscard]] MergeFilterArguments merge_filter() const {
    const OperandCopy& copy = *plan_.copies[1];
    Dims taps;
    for (const ConvAxis& axis : shape_.axes()) taps.push_back(axis.taps);
    return {.grid = copy.grid,
            .from = view_of(as_tap_matrices(problem_.b, shape_), taps),
            .group_stride = shape_.filters * problem_.b.batch_strides[0],
            .to = address(copy.range),
            .group_rows = Divisor(u32(implicit_.n / implicit_.merged_groups)),
            .merged_groups = Divisor(u32(implicit_.merged_groups)),
            .group_columns = int(shape_.tap_channels()),
            .phases = merged_phases()};
  }

  [[nodiscard]] ConvArguments main() const {
    const int halo = kernel_.conv.reuses_taps ? halo_pixels : 0;
    const auto result = [&] {
      return as_result_matrices(problem_.d, implicit_.stored(), kernel_.conv.result_per_image).value_or(problem_.d);
    };
    ConvArguments arguments{.a = is_wgrad() ? gradient_argument()
                                            : image_argument(0, implicit_.windows, implicit_.m, kernel_.tile.m + halo),
                            .b = !is_wgrad() ? filter_argument()
                                 : kernel_.conv.x_in_place
                                     ? channels_first_argument(1)
                                     : image_argument(1, implicit_.windows, implicit_.n, kernel_.tile.k + halo),
                            .d = result_argument(plan_.partial_sums ? partial_sum_matrices() : result()),
                            .order = plan_.work.order,
                            .split = split_workspace(),
                            .stream_k = plan_.work.stream_k,
                            .stride_phases = Divisor(u32(implicit_.stride_phases)),
                            .wave = Divisor(plan_.multiprocessors)};
    if (kernel_.conv.merges_groups)
      arguments.merged = {Divisor(u32(shape_.channels)), Divisor(u32(shape_.filters)),
                          int(shape_.groups * shape_.result_channels())};
    if (kernel_.conv.merges_phases) {
      arguments.phases = merged_phases();
      arguments.d.columns = int(implicit_.n);
    }
    if (kernel_.swapped) std::swap(arguments.a, arguments.b);
    // Scattered rows count the kernel's positions, which are not d's pixels.
    arguments.d.rows = int(kernel_.swapped ? implicit_.n : implicit_.m);
    return arguments;
  }

  [[nodiscard]] SplitKReduceArguments splitk_reduce() const {
    SplitKReduceArguments arguments = reduce_of(partial_sum_images());
    if (is_wgrad() && kernel_.conv.merges_groups) {
      arguments.group_batches = Divisor(u32(shape_.filters * shape_.taps() / shape_.w().taps));
      arguments.merged_groups = Divisor(u32(implicit_.merged_groups));
      arguments.group_columns = int(shape_.channels);
    }
    return arguments;
  }

 protected:
  [[nodiscard]] bool is_wgrad() const { return shape_.pass == ConvPass::wgrad; }

  // With the dimensions of the convolution's result.
  [[nodiscard]] MatrixBatch partial_sum_images() const {
    const PartialSums& partial = *plan_.partial_sums;
    const Dims d = shape_.d_extents();
    Dims strides = dense_with_pitch(d, is_wgrad() ? implicit_.n / loaded_.taps() : partial.pitch);
    if (is_wgrad()) strides[0] = partial.pitch;
    if (is_wgrad() && implicit_.unfolding.exists()) {
      if (shape_.rank == 3) strides[1] = implicit_.n / loaded_.taps();
      strides[shape_.rank - 1] = shape_.channels;
      strides[shape_.rank] = implicit_.unfolding.pixel_pitch;
    }
    return restrided({.data = address(partial.range), .dtype = kernel_.accumulator(), .batch_strides = {}}, d, strides);
  }

  const ImplicitGemm& implicit_ = *plan_.tiled.conv;
  const ConvShape &shape_ = implicit_.shape, &loaded_ = implicit_.loaded;

 private:
  [[nodiscard]] const MatrixBatch& array(int operand) const { return operand == 0 ? problem_.a : problem_.b; }
  [[nodiscard]] Dims extents_of(int operand) const { return operand == 0 ? shape_.a_extents() : shape_.b_extents(); }

  // Of a dense array whose last dimension is padded to `pitch`. An extent of 1 has a stride of 0, as in a Problem.
  static Dims dense_with_pitch(const Dims& extents, i64 pitch) {
    Dims strides = extents;
    strides[extents.size() - 1] = 1;
    for (int i = extents.size() - 2; i >= 0; pitch *= extents[i--]) strides[i] = extents[i] > 1 ? pitch : 0;
    return strides;
  }

  // Where only groups are merged, there is one phase, which has the filter's own taps.
  [[nodiscard]] MergedPhases merged_phases() const {
    MergedPhases phases{.axes = {}, .channels = Divisor(u32(shape_.result_channels()))};
    for (int i = 0; i < shape_.rank; ++i) {
      const ConvAxis &axis = shape_.axis[shape_.rank - 1 - i], &merged = loaded_.axis[shape_.rank - 1 - i];
      const i64 stride = axis.stride / merged.stride;
      phases.axes[i] = {Divisor(u32(stride)), Divisor(u32(merged.taps)), int(merged.padding * stride - axis.padding),
                        int(axis.taps), int(axis.size)};
    }
    return phases;
  }

  // For an image of wgrad that the plan has found to have that form.
  [[nodiscard]] MatrixBatch pixel_matrix(const MatrixBatch& image, bool per_image) const {
    return as_pixel_matrix(image, shape_.y_extents(), per_image).value_or(image);
  }

  // As images whose pixels are whole windows, which overlap.
  [[nodiscard]] MatrixBatch unfolded(int operand) const {
    const UnfoldedImages images(implicit_, is_filter(shape_, operand));
    Dims extents = operand == 0 ? loaded_.a_extents() : loaded_.b_extents();
    const i64 plane = images.h.outputs() * images.row_length, pixel = images.w.stride * implicit_.unfolding.pixel_pitch;
    MatrixBatch copy = restrided(array(operand), extents,
                                 shape_.rank == 2 ? Dims{plane, images.row_length, pixel, 1}
                                                  : Dims{extents[1] * plane, plane, images.row_length, pixel, 1});
    copy.data = address(plan_.copies[operand]->range);
    return copy;
  }

  // The array itself, or its unfolded or repacked copy.
  [[nodiscard]] MatrixBatch loaded_array(int operand) const {
    const std::optional<OperandCopy>& copy = plan_.copies[operand];
    if (!copy) return array(operand);
    if (copy->kind == KernelKind::unfold) return unfolded(operand);
    const Dims extents = extents_of(operand), strides = dense_with_pitch(in_order(extents, copy->order), copy->pitch);
    MatrixBatch packed = restrided(array(operand), extents, in_order(strides, inverse(copy->order)));
    packed.data = address(copy->range);
    return packed;
  }

  // One matrix for each group.
  [[nodiscard]] MatrixBatch partial_sum_matrices() const {
    const PartialSums& partial = *plan_.partial_sums;
    const i64 rows = is_wgrad() ? implicit_.m : partial.rows;
    const i64 group_stride = is_wgrad() ? rows * partial.pitch : implicit_.n;
    return {.data = address(partial.range),
            .dtype = kernel_.accumulator(),
            .rows = rows,
            .columns = implicit_.n,
            .row_stride = partial.pitch,
            .column_stride = 1,
            .batch_strides = {partial.slices > 1 ? partial.rows * partial.pitch : 0,
                              loaded_.groups > 1 ? group_stride : 0}};
  }

  // What moves a window's corner on by `count` positions.
  [[nodiscard]] CornerStep corner_step(const Windows& windows, const StridedView& image, int count) const {
    const Pixel at = windows.position<3>(count);
    const Pixel by{at.image, at.h * windows.h.stride, at.w * windows.w.stride, at.d * windows.d.stride};
    const i64 across = windows.w.stride * image.row_stride, down = windows.h.stride * image.inner_batch_stride;
    const i64 deeper = shape_.rank == 3 ? windows.d.stride * image.depth_stride : image.outer_batch_stride;
    return {.by = by,
            .offset = offset_of(image, by),
            .next_row = down - windows.w.positions.value * across,
            .next_plane = deeper - windows.h.positions.value * down,
            .next_image = image.outer_batch_stride - windows.d.positions.value * deeper};
  }

  // The side of the GEMM that is not K has `rows`, and one TMA load takes `pixels`.
  [[nodiscard]] WindowArgument image_argument(int operand, const Windows& windows, i64 rows, int pixels) const {
    const MatrixBatch image = loaded_array(operand);
    const Dims extents = operand == 0 ? loaded_.a_extents() : loaded_.b_extents();
    const StridedView view = view_of(image, batch_part(extents));
    WindowArgument argument{{{.map = {}, .view = view, .rows = int(rows), .columns = int(implicit_.k)}, {}, {}},
                            windows,
                            0,
                            windows.channels};
    const int tap_k = kernel_.tile.k / kernel_.taps_along_k();
    if (kernel_.conv.overlaps_stages) argument.last_channel = int(image.columns - implicit_.unfolding.overlap - tap_k);
    if (!plan_.loads_by_tma) {
      argument.step = corner_step(windows, view, kernel_.tile.k);
      return argument;
    }

    // wgrad leaves the rest of a row stale, since it reaches only results that are dropped.
    const OperandSpec& spec = plan_.operand_spec(operand);
    const int bytes = spec.bytes(),
              row_bytes = is_wgrad() && spec.taps > 1 ? kernel_.tile.n / reused_taps * bytes : 128;
    const int box_bytes =
        is_wgrad() ? int(std::min<i64>(round_up(i64{windows.channels} * bytes, 16LL), row_bytes)) : tap_k * bytes;
    argument.box_bytes = box_bytes * pixels;
    arch::TensorMapSpec map{.data = image.data,
                            .element_bytes = bytes,
                            .rank = extents.size(),
                            .extents = {u64(image.columns)},
                            .box = {u32(box_bytes / bytes), u32(pixels)},
                            .swizzle = arch::Swizzle(row_bytes),
                            .round_to_tf32 = kernel_.math == Math::tf32};
    const Dims strides = strides_of(image);
    for (int i = 1; i < map.rank; ++i) {
      map.extents[i] = u64(from_end(extents, i, 1));
      map.byte_strides[i - 1] = u64(from_end(strides, i, 0) * bytes);
    }
    const WindowAxis* const axes[] = {&windows.w, &windows.h, &windows.d};
    for (int i = 0; i < shape_.rank; ++i) {
      map.im2col.lower[i] = s8(axes[i]->lower);
      map.im2col.upper[i] = s8(upper_corner(*axes[i]));
      map.im2col.stride[i] = u8(axes[i]->stride);
    }
    argument.map = encoder_.encode(map);
    return argument;
  }

  [[nodiscard]] MatrixBatch tap_matrices() const {
    const ConvShape& shape = implicit_.unfolding.exists() || kernel_.conv.merges_phases ? loaded_ : shape_;
    if (kernel_.conv.merges_filter()) {
      const OperandCopy& copy = *plan_.copies[1];
      const Dims extents{copy.matrices.outer, copy.matrices.inner, shape.groups * shape.result_channels(), copy.pitch};
      return restrided({.data = address(copy.range), .dtype = problem_.b.dtype, .batch_strides = {}}, extents,
                       dense_with_pitch(extents, copy.pitch));
    }
    const MatrixBatch w = loaded_array(1);
    MatrixBatch taps = as_tap_matrices(w, shape);
    taps.batch_strides = {tap_rows(w, shape).value_or(JoinedDimension{}).stride, w.row_stride};
    return taps;
  }

  [[nodiscard]] WindowArgument filter_argument() const {
    const bool groups_along_k = shape_.pass == ConvPass::dgrad && !kernel_.conv.merges_filter();
    const BatchCounts counts{loaded_.taps() / loaded_.w().taps, loaded_.w().taps};
    return {operand_argument(tap_matrices(), counts, kernel_.tile.n, kernel_.b.major, 0, implicit_.n),
            implicit_.windows, groups_along_k ? 0 : int(implicit_.n), groups_along_k ? int(shape_.filters) : 0};
  }

  // A copy has all the images in each row, as if they were one.
  [[nodiscard]] WindowArgument channels_first_argument(int operand) const {
    const std::optional<OperandCopy>& copy = plan_.copies[operand];
    const MatrixBatch matrices = copy ? MatrixBatch{address(copy->range),
                                                    array(operand).dtype,
                                                    array(operand).columns,
                                                    implicit_.k,
                                                    copy->pitch,
                                                    1,
                                                    {}}
                                      : transposed(pixel_matrix(array(operand), true));
    const TileShape tile = plan_.tiled.config.tile;
    const i64 rows = operand == 0 ? implicit_.m : implicit_.n;
    WindowArgument argument{
        operand_argument(matrices, {shape_.images, 1}, operand == 0 ? tile.m : tile.n, arch::Major::k, 0, rows),
        {},
        int(rows),
        0};
    argument.windows.k_per_tap = Divisor(u32(round_up<i64>(matrices.columns, tile.k)));
    argument.columns = int(implicit_.k);
    return argument;
  }

  // wgrad's dy.
  [[nodiscard]] WindowArgument gradient_argument() const {
    const OperandSpec& spec = plan_.operand_spec(0);
    if (spec.source == OperandSource::channels_first) return channels_first_argument(0);
    if (spec.source == OperandSource::im2col_k) {
      const auto pixels = [](const ConvAxis& axis, int extra) {
        return forward_axis(ConvAxis::pointwise(axis.outputs()), extra);
      };
      const Windows windows{.d = pixels(shape_.d(), 0),
                            .h = pixels(shape_.h(), 0),
                            .w = pixels(shape_.w(), kernel_.conv.reuses_taps ? reused_taps - 1 : 0),
                            .images = int(shape_.images),
                            .channels = int(loaded_.filters),
                            .k_per_tap = Divisor(round_up<u32>(loaded_.filters, 64)),
                            .filter_height = 1};
      return image_argument(0, windows, implicit_.m, kernel_.tile.k);
    }
    MatrixBatch matrices = transposed(pixel_matrix(loaded_array(0), false));
    matrices.rows = shape_.filters;
    matrices.batch_strides = {0, shape_.groups > 1 ? shape_.filters * matrices.row_stride : 0};
    return {operand_argument(matrices, plan_.tiled.extents.batches, plan_.tiled.config.tile.m, spec.major), {}, 0, 0};
  }
};

}  // namespace estoc::detail
