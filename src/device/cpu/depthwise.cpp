// Depthwise convolution: one channel and one filter in each group. Vectors run across the groups, and a patch of the
// image is packed once for all the windows in it. A patch is one plane of D, so each tap along D takes its own pass.
#include <utility>

#include "device/cpu/conv_products.hpp"
#include "device/cpu/direct_dgrad.hpp"
#include "device/cpu/epilogue.hpp"
#include "device/cpu/long_sums.hpp"
#include "device/cpu/method.hpp"
#include "device/cpu/pack.hpp"

namespace estoc::detail::cpu {
namespace {

constexpr i64 max_step = 32;  // of a stride or a dilation, which bounds a patch

// A range of indices.
struct Span {
  i64 first, count;
};

// How one axis is tiled: a task has `pixels` of the result, and takes `taps` taps at a time.
struct AxisTiling {
  i64 pixels, taps;
  i64 pixel_parts;
  i64 footprint;  // of those pixels and taps in the image
};

AxisTiling tile_axis(ConvPass pass, const ConvAxis& axis, i64 footprint, i64 multiple) {
  const AxisProduct largest = axis_product(pass, axis, 0);
  const bool wgrad = pass == ConvPass::wgrad;
  const i64 per_pixel = largest.in_image.per_pixel;
  const i64 per_tap = wgrad ? axis.stride : axis.dilation, all_taps = wgrad ? axis.outputs() : axis.taps;
  const auto evenly = [](i64 count, i64 limit) { return ceil_div(count, ceil_div(count, limit)); };
  const i64 pixels = round_up(evenly(largest.pixels.count, ceil_div(footprint, per_pixel)), multiple);
  const i64 taps = evenly(all_taps, ceil_div(footprint, per_tap));
  return {pixels, taps, ceil_div(largest.pixels.count, pixels), (pixels - 1) * per_pixel + (taps - 1) * per_tap + 1};
}

// The lowest index in the image that these pixels read with these taps, which run backwards in dgrad.
i64 first_input_index(const Sliding& sliding, Span pixels, Span taps) {
  const i64 tap = sliding.per_tap < 0 ? taps.first + taps.count - 1 : taps.first;
  return sliding.origin + pixels.first * sliding.per_pixel + tap * sliding.per_tap;
}

// Where a row of pixels lies. The filters have no image.
struct RowIndex {
  i64 image, depth, height;
};

// One row of an image or of the filters, as a matrix with a row for each of `items` and a column for each group.
Strided image_row(const MatrixBatch& array, bool is_filter, const RowIndex& row, const Progression& items) {
  const Coordinates strides = strides_of(array);
  const i64 offset = dot(strides, {is_filter ? 0 : row.image, row.depth, row.height, items.first, 0});
  return {array.data + offset * size_of(array.dtype), array.dtype, items.count > 1 ? items.step * array.row_stride : 0,
          is_filter ? strides[0] : array.column_stride};
}

template <class Acc> class Depthwise {
 public:
  explicit Depthwise(const Problem& problem) : problem_(problem) {
    const double pixels = double(shape_.output_pixels()), groups = double(shape_.groups);
    workers_ = workers_for(pixels * groups * double(shape_.taps() + 16) / (1 << 20));
    const i64 positions = phases_ * images_ * planes_ * h_.pixel_parts * w_.pixel_parts;
    const i64 fitting = std::max<i64>(patch_bytes / sizeof(Acc) / (h_.footprint * w_.footprint), 1);
    const i64 parts = std::max(ceil_div(shape_.groups, fitting), ceil_div<i64>(workers_, positions));
    groups_ = round_up<i64>(ceil_div(shape_.groups, parts), micro_.columns);
    tasks_ = positions * ceil_div(shape_.groups, groups_);
    workers_ = int(std::min<i64>(workers_, tasks_));
  }

  [[nodiscard]] Summary summary() const {
    return {kernel_name(problem_, micro_.set, "depthwise"), workers_, workers_ * scratch_size() * i64(sizeof(Acc))};
  }

  void run() const {
    const Workspace<Acc> scratch(workers_ * scratch_size());
    parallel_for(tasks_, workers_, [&](const Worker& worker, i64 task) {
      convolve(task_at(task), scratch.at(worker.index * scratch_size()), worker);
    });
  }

 private:
  static constexpr i64 patch_bytes = 160 << 10;  // stays in L2
  // Bounds on the footprint of a task's pixels, and on that of the taps of one pass.
  static constexpr i64 max_footprint_h = 16, max_footprint_w = 30;
  static_assert(max_footprint_h * max_footprint_w <= max_pass_k);

  struct Task {
    AxisProduct d, h, w;
    i64 image, z;
    Span ys, xs, groups;
  };

  // The taps that one pass over a task's accumulators adds.
  struct TapBlock {
    i64 image, z;
    Span ys, xs;
  };

  [[nodiscard]] Task task_at(i64 index) const {
    const auto digit = [&](i64 base) { return std::exchange(index, index / base) % base; };
    const auto part = [](i64 number, i64 size, i64 all) {
      return Span{number * size, std::min(size, all - number * size)};
    };
    const Span groups = part(digit(ceil_div(shape_.groups, groups_)), groups_, shape_.groups);
    const auto [d, h, w] = axis_products(shape_, shape_.pass, digit(phases_));
    const Span xs = part(digit(w_.pixel_parts), w_.pixels, w.pixels.count);
    const Span ys = part(digit(h_.pixel_parts), h_.pixels, h.pixels.count);
    return {d, h, w, index / planes_, index % planes_, ys, xs, groups};
  }

  // The parts of a worker's scratch, in their order.
  [[nodiscard]] i64 patch_size() const { return round_up(h_.footprint * w_.footprint * groups_, 16LL); }
  [[nodiscard]] i64 weights_size() const { return round_up(h_.taps * w_.taps * groups_, 16LL); }
  [[nodiscard]] i64 epilogue_size() const { return epilogue_.scratch_bytes() / i64(sizeof(Acc)); }
  [[nodiscard]] i64 accumulator_count() const { return h_.pixels * w_.pixels * groups_; }
  [[nodiscard]] i64 partial_sums_size() const {
    const auto parts = [&](const ConvAxis& axis, const AxisTiling& tiling) {
      return ceil_div(wgrad_ ? axis.outputs() : axis.taps, tiling.taps);
    };
    const i64 planes = wgrad_ ? shape_.images * shape_.d().outputs() : shape_.d().taps;
    return PartialSums<Acc>::size(accumulator_count(), planes * parts(shape_.h(), h_) * parts(shape_.w(), w_));
  }
  [[nodiscard]] i64 scratch_size() const {
    return patch_size() + weights_size() + epilogue_size() + partial_sums_size();
  }

  void convolve(const Task& task, Acc* scratch, const Worker& worker) const {
    if (task.z >= task.d.pixels.count || task.ys.count <= 0 || task.xs.count <= 0) return;
    const i64 passes_h = ceil_div(task.h.taps.count, h_.taps), passes_w = ceil_div(task.w.taps.count, w_.taps);
    const i64 passes = (wgrad_ ? shape_.images : 1) * task.d.taps.count * passes_h * passes_w;
    Acc* const partial_sums = scratch + patch_size() + weights_size() + epilogue_size();
    if (passes == 0) add(task, {}, {partial_sums, accumulator_count(), 0, 1}, scratch, worker);
    for (i64 pass = 0; pass < passes; ++pass) {
      if (pass != 0) worker.check_interrupt();
      const i64 top = pass / passes_w % passes_h * h_.taps, left = pass % passes_w * w_.taps;
      const i64 plane = pass / passes_w / passes_h;
      const TapBlock tap_block{wgrad_ ? plane / task.d.taps.count : task.image,
                               plane % task.d.taps.count,
                               {top, std::min(h_.taps, task.h.taps.count - top)},
                               {left, std::min(w_.taps, task.w.taps.count - left)}};
      pack_patch(task, tap_block, scratch);
      pack_weights(task, tap_block, scratch + patch_size());
      add(task, tap_block, {partial_sums, accumulator_count(), pass, passes}, scratch, worker);
    }
  }

  // Panels of groups, with a step of K for each position in a rectangle.
  [[nodiscard]] Panels<Acc> panels_for(const Task& task, i64 positions, Acc* to) const {
    const Panels<Acc> panels{to, {micro_.columns, micro_.columns}, positions};
    panels.pad_after(task.groups.count);
    return panels;
  }

  static void fill(const Panels<Acc>& panels, Span positions, const Strided& row, Span groups) {
    with_input_type<Acc>(row.dtype, [&]<class T>(T) {
      panels.fill({0, positions.first, groups.count, positions.count}, row.at<const T>(0, groups.first),
                  row.column_stride, row.row_stride);
    });
  }

  void pack_patch(const Task& task, const TapBlock& tap_block, Acc* to) const {
    const Panels<Acc> panels = panels_for(task, h_.footprint * w_.footprint, to);
    const MatrixBatch& image = wgrad_ ? problem_.b : problem_.a;
    const auto extent = [&](const ConvAxis& axis) {
      return shape_.pass == ConvPass::dgrad ? axis.outputs() : axis.size;
    };
    const i64 plane = first_input_index(task.d.in_image, {task.z, 1}, {tap_block.z, 1});
    const i64 height = plane >= 0 && plane < extent(shape_.d()) ? extent(shape_.h()) : 0;
    const i64 top = first_input_index(task.h.in_image, task.ys, tap_block.ys);
    const i64 left = first_input_index(task.w.in_image, task.xs, tap_block.xs);
    const i64 begin = std::clamp(-left, 0LL, w_.footprint), end = std::clamp(image.rows - left, begin, w_.footprint);
    for (i64 y = 0; y < h_.footprint; ++y) {
      const i64 row = y * w_.footprint, inside = top + y >= 0 && top + y < height ? end - begin : 0;
      panels.clear(task.groups.count, row, begin);
      if (inside != 0)
        fill(panels, {row + begin, inside},
             image_row(image, false, {tap_block.image, plane, top + y}, {inside, left + begin}), task.groups);
      panels.clear(task.groups.count, row + begin + inside, w_.footprint - begin - inside);
    }
  }

  void pack_weights(const Task& task, const TapBlock& tap_block, Acc* to) const {
    const Panels<Acc> panels = panels_for(task, tap_block.ys.count * tap_block.xs.count, to);
    const Progression xs = task.w.taps.part(tap_block.xs.first, tap_block.xs.count);
    for (i64 y = 0; y < tap_block.ys.count; ++y)
      fill(panels, {y * xs.count, xs.count},
           image_row(wgrad_ ? problem_.a : problem_.b, !wgrad_,
                     {tap_block.image, task.d.taps[tap_block.z], task.h.taps[tap_block.ys.first + y]}, xs),
           task.groups);
  }

  void add(const Task& task, const TapBlock& tap_block, PartialSums<Acc> partial_sums, Acc* scratch,
           const Worker& worker) const {
    Acc *const weights = scratch + patch_size(), *const for_epilogue = weights + weights_size();
    const Sliding &h = task.h.in_image, &w = task.w.in_image;
    const i64 lanes = micro_.columns, steps = tap_block.ys.count * tap_block.xs.count;
    const auto tap_offset = [](const Sliding& sliding, Span taps, i64 tap) {
      return tap * sliding.per_tap - std::min((taps.count - 1) * sliding.per_tap, 0LL);
    };
    i64 offsets[max_footprint_h * max_footprint_w];
    for (i64 y = 0, k = 0; y < tap_block.ys.count; ++y)
      for (i64 x = 0; x < tap_block.xs.count; ++x)
        offsets[k++] = (tap_offset(h, tap_block.ys, y) * w_.footprint + tap_offset(w, tap_block.xs, x)) * lanes;

    for (i64 y = 0; y < task.ys.count; ++y) {
      const EpilogueArrays arrays = results(task, y);
      for (i64 x = 0; x < task.xs.count; x += micro_.rows)
        for (i64 j = 0; j < task.groups.count; j += lanes) {
          const Acc* patch =
              scratch + j * h_.footprint * w_.footprint + (y * h.per_pixel * w_.footprint + x * w.per_pixel) * lanes;
          const Block tile{x, task.groups.first + j, std::min<i64>(micro_.rows, task.xs.count - x),
                           std::min(lanes, task.groups.count - j)};
          partial_sums.add_tile(
              micro_.rows * lanes,
              [&](const Acc* from, Acc* to) {
                micro_.multiply_columns(steps, patch, offsets, w.per_pixel * lanes, weights + j * steps, from, to);
              },
              [&](auto* acc) {
                if constexpr (!is_same<Acc, u32>) repair_dgrad_nans(task, y, tile, acc, worker);
                epilogue_.store(arrays, tile, acc, for_epilogue);
              });
        }
    }
  }

  // See direct_dgrad.hpp. A non-finite weight affects a whole column, so testing the first row is enough.
  void repair_dgrad_nans(const Task& task, i64 y, const Block& tile, Acc* acc, const Worker& worker) const {
    if (shape_.pass != ConvPass::dgrad || are_finite(acc, micro_.columns)) return;
    for (i64 i = 0; i < tile.rows; ++i)
      for (i64 j = 0; j < tile.columns; ++j)
        if (Acc& sum = acc[i * micro_.columns + j]; std::isnan(sum))
          sum = direct_dgrad<Acc>(problem_,
                                  {task.image, task.d.pixels[task.z], task.h.pixels[task.ys.first + y],
                                   task.w.pixels[task.xs.first + tile.row + i], tile.column + j},
                                  worker);
  }

  // The epilogue's arrays for one row of a task.
  [[nodiscard]] EpilogueArrays results(const Task& task, i64 y) const {
    const auto row = [&](const MatrixBatch& array) {
      return image_row(array, wgrad_, {task.image, task.d.pixels[task.z], task.h.pixels[task.ys.first + y]},
                       task.w.pixels.part(task.xs.first, task.xs.count));
    };
    EpilogueArrays arrays;
    arrays.d = row(problem_.d);
    std::ranges::transform(problem_.epilogue.sources, arrays.sources, row);
    return arrays;
  }

  const Problem& problem_;
  const ConvShape& shape_ = *problem_.conv();
  bool wgrad_ = shape_.pass == ConvPass::wgrad;
  Microkernel<Acc> micro_{best_instruction_set()};
  Epilogue epilogue_{problem_.epilogue, micro_.columns};
  AxisTiling h_ = tile_axis(shape_.pass, shape_.h(), max_footprint_h, 1),
             w_ = tile_axis(shape_.pass, shape_.w(), max_footprint_w, micro_.rows);
  i64 images_ = wgrad_ ? 1 : shape_.images;                             // of the result
  i64 planes_ = axis_product(shape_.pass, shape_.d(), 0).pixels.count;  // of the result, in the largest stride phase
  i64 phases_ = stride_phases(shape_);
  i64 groups_;  // in a task
  i64 tasks_;
  int workers_;
};

}  // namespace

bool suits_depthwise(const Problem& problem) {
  if (!problem.conv()) return false;
  const ConvShape& shape = *problem.conv();
  return shape.channels == 1 && shape.filters == 1 && shape.groups > 1 &&
         std::max({shape.h().stride, shape.h().dilation, shape.w().stride, shape.w().dilation}) <= max_step;
}

const Method depthwise = method_of<Depthwise>();

}  // namespace estoc::detail::cpu
