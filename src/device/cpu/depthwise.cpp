// Convolutions with one channel and one filter in each group. Vectors run across the groups, and a patch of the image
// is packed once for all the windows in it.
#include <utility>

#include "device/cpu/conv_products.hpp"
#include "device/cpu/direct_dgrad.hpp"
#include "device/cpu/epilogue.hpp"
#include "device/cpu/long_sums.hpp"
#include "device/cpu/method.hpp"
#include "device/cpu/pack.hpp"

namespace estoc::detail::cpu {
namespace {

constexpr i64 longest_step = 32;  // of a stride or a dilation, which bounds a patch

// Consecutive items.
struct Span {
  i64 first, count;
};

// How one axis is cut: a task has some pixels of the result, and takes the taps some at a time.
struct Cut {
  i64 pixels, taps;
  i64 pixel_parts;
  i64 reach;  // in the image
};

Cut cut_of(ConvPass pass, const ConvAxis& axis, i64 reach, i64 multiple) {
  const AxisProduct largest = axis_product(pass, axis, 0);
  const bool wgrad = pass == ConvPass::wgrad;
  const i64 per_pixel = largest.in_image.per_pixel;
  const i64 per_tap = wgrad ? axis.stride : axis.dilation, all_taps = wgrad ? axis.outputs() : axis.taps;
  const auto evenly = [](i64 count, i64 most) { return ceil_div(count, ceil_div(count, most)); };
  const i64 pixels = round_up(evenly(largest.pixels.count, ceil_div(reach, per_pixel)), multiple);
  const i64 taps = evenly(all_taps, ceil_div(reach, per_tap));
  return {pixels, taps, ceil_div(largest.pixels.count, pixels), (pixels - 1) * per_pixel + (taps - 1) * per_tap + 1};
}

// The first index of the image that some pixels meet with some taps, which run backwards in dgrad.
i64 first_met(const Sliding& sliding, Span pixels, Span taps) {
  const i64 tap = sliding.per_tap < 0 ? taps.first + taps.count - 1 : taps.first;
  return sliding.origin + pixels.first * sliding.per_pixel + tap * sliding.per_tap;
}

// One line of an image or of the filters, as a matrix with a row for each of `items` and a column for each group.
Strided line_of(const MatrixBatch& array, bool is_filter, i64 image, i64 height, const Progression& items) {
  const i64 offset = (is_filter ? 0 : image * array.batch_strides[0]) + height * array.batch_strides[1] +
                     items.first * array.row_stride;
  return {array.data + offset * size_of(array.dtype), array.dtype, items.count > 1 ? items.step * array.row_stride : 0,
          is_filter ? array.batch_strides[0] : array.column_stride};
}

template <class Sum> class Depthwise {
 public:
  explicit Depthwise(const GemmProblem& problem) : problem_(problem) {
    const double pixels = double(shape_.output_pixels()), groups = double(shape_.groups);
    workers_ = workers_for(pixels * groups * double(shape_.taps() + 16) / (1 << 20));
    const i64 places = residues_of_h_ * residues_of_w_ * images_ * h_.pixel_parts * w_.pixel_parts;
    const i64 fitting = std::max<i64>(patch_bytes / sizeof(Sum) / (h_.reach * w_.reach), 1);
    const i64 parts = std::max(ceil_div(shape_.groups, fitting), ceil_div<i64>(workers_, places));
    groups_ = round_up<i64>(ceil_div(shape_.groups, parts), micro_.columns);
    tasks_ = places * ceil_div(shape_.groups, groups_);
    workers_ = int(std::min<i64>(workers_, tasks_));
  }

  [[nodiscard]] Summary summary() const {
    return {kernel_name(problem_, micro_.set, "depthwise"), workers_, workers_ * scratch_size() * i64(sizeof(Sum))};
  }

  void run() const {
    const Workspace<Sum> scratch(workers_ * scratch_size());
    parallel_for(tasks_, workers_, [&](const Worker& worker, i64 task) {
      convolve(task_at(task), scratch.at(worker.index * scratch_size()), worker);
    });
  }

 private:
  static constexpr i64 patch_bytes = 160 << 10;    // stays in L2
  static constexpr i64 tallest = 16, widest = 30;  // the reach of a task's pixels, and that of the taps taken at once
  static_assert(tallest * widest <= longest_pass);

  struct Task {
    AxisProduct h, w;
    i64 image;
    Span down, across, groups;
  };

  // What is added in one pass over a task's sums.
  struct Terms {
    i64 image;
    Span down, across;
  };

  [[nodiscard]] Task task_at(i64 index) const {
    const auto digit = [&](i64 base) { return std::exchange(index, index / base) % base; };
    const auto part = [](i64 number, i64 size, i64 all) {
      return Span{number * size, std::min(size, all - number * size)};
    };
    const Span groups = part(digit(ceil_div(shape_.groups, groups_)), groups_, shape_.groups);
    const AxisProduct w = axis_product(shape_.pass, shape_.w, digit(residues_of_w_));
    const AxisProduct h = axis_product(shape_.pass, shape_.h, digit(residues_of_h_));
    const Span across = part(digit(w_.pixel_parts), w_.pixels, w.pixels.count);
    const Span down = part(digit(h_.pixel_parts), h_.pixels, h.pixels.count);
    return {h, w, index, down, across, groups};
  }

  // The parts of a worker's scratch, in their order.
  [[nodiscard]] i64 patch_size() const { return round_up(h_.reach * w_.reach * groups_, 16LL); }
  [[nodiscard]] i64 weights_size() const { return round_up(h_.taps * w_.taps * groups_, 16LL); }
  [[nodiscard]] i64 epilogue_size() const { return epilogue_.scratch_bytes() / i64(sizeof(Sum)); }
  [[nodiscard]] i64 kept_count() const { return h_.pixels * w_.pixels * groups_; }
  [[nodiscard]] i64 kept_size() const {
    const auto parts = [&](const ConvAxis& axis, const Cut& cut) {
      return ceil_div(wgrad_ ? axis.outputs() : axis.taps, cut.taps);
    };
    return KeptSums<Sum>::size(kept_count(), (wgrad_ ? shape_.images : 1) * parts(shape_.h, h_) * parts(shape_.w, w_));
  }
  [[nodiscard]] i64 scratch_size() const { return patch_size() + weights_size() + epilogue_size() + kept_size(); }

  void convolve(const Task& task, Sum* scratch, const Worker& worker) const {
    if (task.down.count <= 0 || task.across.count <= 0) return;
    const i64 down = ceil_div(task.h.taps.count, h_.taps), across = ceil_div(task.w.taps.count, w_.taps);
    const i64 passes = (wgrad_ ? shape_.images : 1) * down * across;
    Sum* const kept = scratch + patch_size() + weights_size() + epilogue_size();
    if (passes == 0) add(task, {}, {kept, kept_count(), 0, 1}, scratch, worker);
    for (i64 pass = 0; pass < passes; ++pass) {
      if (pass != 0) worker.check_interrupt();
      const i64 top = pass / across % down * h_.taps, left = pass % across * w_.taps;
      const Terms terms{wgrad_ ? pass / across / down : task.image,
                        {top, std::min(h_.taps, task.h.taps.count - top)},
                        {left, std::min(w_.taps, task.w.taps.count - left)}};
      pack_patch(task, terms, scratch);
      pack_weights(task, terms, scratch + patch_size());
      add(task, terms, {kept, kept_count(), pass, passes}, scratch, worker);
    }
  }

  // Panels of groups, with a step of K for each of a rectangle's places.
  [[nodiscard]] Panels<Sum> panels_for(const Task& task, i64 places, Sum* to) const {
    const Panels<Sum> panels{to, {micro_.columns, micro_.columns}, places};
    panels.pad_after(task.groups.count);
    return panels;
  }

  static void fill(const Panels<Sum>& panels, Span places, const Strided& line, Span groups) {
    with_input_type<Sum>(line.dtype, [&]<class T>(T) {
      panels.fill({0, places.first, groups.count, places.count}, line.at<const T>(0, groups.first), line.column_stride,
                  line.row_stride);
    });
  }

  void pack_patch(const Task& task, const Terms& terms, Sum* to) const {
    const Panels<Sum> panels = panels_for(task, h_.reach * w_.reach, to);
    const MatrixBatch& image = wgrad_ ? problem_.b : problem_.a;
    const i64 height = shape_.pass == ConvPass::dgrad ? shape_.h.outputs() : shape_.h.size;
    const i64 top = first_met(task.h.in_image, task.down, terms.down);
    const i64 left = first_met(task.w.in_image, task.across, terms.across);
    const i64 begin = std::clamp(-left, 0LL, w_.reach), end = std::clamp(image.rows - left, begin, w_.reach);
    for (i64 y = 0; y < h_.reach; ++y) {
      const i64 line = y * w_.reach, inside = top + y >= 0 && top + y < height ? end - begin : 0;
      panels.clear(task.groups.count, line, begin);
      if (inside != 0)
        fill(panels, {line + begin, inside}, line_of(image, false, terms.image, top + y, {inside, left + begin}),
             task.groups);
      panels.clear(task.groups.count, line + begin + inside, w_.reach - begin - inside);
    }
  }

  void pack_weights(const Task& task, const Terms& terms, Sum* to) const {
    const Panels<Sum> panels = panels_for(task, terms.down.count * terms.across.count, to);
    const Progression across = task.w.taps.part(terms.across.first, terms.across.count);
    for (i64 y = 0; y < terms.down.count; ++y)
      fill(panels, {y * across.count, across.count},
           line_of(wgrad_ ? problem_.a : problem_.b, !wgrad_, terms.image, task.h.taps[terms.down.first + y], across),
           task.groups);
  }

  void add(const Task& task, const Terms& terms, KeptSums<Sum> kept, Sum* scratch, const Worker& worker) const {
    Sum *const weights = scratch + patch_size(), *const for_epilogue = weights + weights_size();
    const Sliding &h = task.h.in_image, &w = task.w.in_image;
    const i64 lanes = micro_.columns, steps = terms.down.count * terms.across.count;
    const auto place = [](const Sliding& sliding, Span taps, i64 tap) {
      return tap * sliding.per_tap - std::min((taps.count - 1) * sliding.per_tap, 0LL);
    };
    i64 offsets[tallest * widest];
    for (i64 y = 0, k = 0; y < terms.down.count; ++y)
      for (i64 x = 0; x < terms.across.count; ++x)
        offsets[k++] = (place(h, terms.down, y) * w_.reach + place(w, terms.across, x)) * lanes;

    for (i64 y = 0; y < task.down.count; ++y) {
      const EpilogueArrays arrays = results(task, y);
      for (i64 x = 0; x < task.across.count; x += micro_.rows)
        for (i64 j = 0; j < task.groups.count; j += lanes) {
          const Sum* patch = scratch + j * h_.reach * w_.reach + (y * h.per_pixel * w_.reach + x * w.per_pixel) * lanes;
          const Block tile{x, task.groups.first + j, std::min<i64>(micro_.rows, task.across.count - x),
                           std::min(lanes, task.groups.count - j)};
          kept.add_tile(
              micro_.rows * lanes,
              [&](const Sum* from, Sum* to) {
                micro_.multiply_columns(steps, patch, offsets, w.per_pixel * lanes, weights + j * steps, from, to);
              },
              [&](auto* sums) {
                if constexpr (!is_same<Sum, u32>) drop_extra_terms(task, y, tile, sums, worker);
                epilogue_.store(arrays, tile, sums, for_epilogue);
              });
        }
    }
  }

  // A weight that is not finite spoils a whole column, so the first row tells.
  void drop_extra_terms(const Task& task, i64 y, const Block& tile, Sum* sums, const Worker& worker) const {
    if (shape_.pass != ConvPass::dgrad || are_finite(sums, micro_.columns)) return;
    for (i64 i = 0; i < tile.rows; ++i)
      for (i64 j = 0; j < tile.columns; ++j)
        if (Sum& sum = sums[i * micro_.columns + j]; std::isnan(sum))
          sum = direct_dgrad<Sum>(problem_, task.image, task.h.pixels[task.down.first + y],
                                  task.w.pixels[task.across.first + tile.row + i], tile.column + j, worker);
  }

  // For one line of a task.
  [[nodiscard]] EpilogueArrays results(const Task& task, i64 y) const {
    const auto line = [&](const MatrixBatch& array) {
      return line_of(array, wgrad_, task.image, task.h.pixels[task.down.first + y],
                     task.w.pixels.part(task.across.first, task.across.count));
    };
    EpilogueArrays arrays;
    arrays.d = line(problem_.d);
    std::ranges::transform(problem_.epilogue.sources, arrays.sources, line);
    return arrays;
  }

  const GemmProblem& problem_;
  const ConvShape& shape_ = *problem_.conv;
  bool wgrad_ = shape_.pass == ConvPass::wgrad;
  Microkernel<Sum> micro_{best_instruction_set()};
  Epilogue epilogue_{problem_.epilogue, micro_.columns};
  Cut h_ = cut_of(shape_.pass, shape_.h, tallest, 1), w_ = cut_of(shape_.pass, shape_.w, widest, micro_.rows);
  i64 images_ = wgrad_ ? 1 : shape_.images;  // of the result
  i64 residues_of_h_ = shape_.pass == ConvPass::dgrad ? residues_of(shape_.h) : 1;
  i64 residues_of_w_ = shape_.pass == ConvPass::dgrad ? residues_of(shape_.w) : 1;
  i64 groups_;  // in a task
  i64 tasks_;
  int workers_;
};

}  // namespace

bool suits_depthwise(const GemmProblem& problem) {
  if (!problem.conv) return false;
  const ConvShape& shape = *problem.conv;
  return shape.channels == 1 && shape.filters == 1 && shape.groups > 1 &&
         std::max({shape.h.stride, shape.h.dilation, shape.w.stride, shape.w.dilation}) <= longest_step;
}

const Method depthwise = method_of<Depthwise>();

}  // namespace estoc::detail::cpu
