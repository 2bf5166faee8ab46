// The index arithmetic of implicit im2col. One dimension of the im2col matrix counts the positions of the window over
// all images. The other counts taps along D, H and W, and channels, the last fastest. A kernel is compiled for a `rank`
// of 2 or 3, and with 2 it ignores D. Plain C++, for the host too.
#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/operand/work_tile.hpp>
#include <estoc/spec/kernel_spec.hpp>

namespace estoc::detail {

// Along one axis, tap j reads the image `first_offset + j * offset_step` beyond a position, and the filter at
// `first_tap + j * tap_step`.
struct TapRange {
  int count, first_offset, first_tap;
};

struct WindowAxis {
  int size;  // of the image
  Divisor positions;
  int lower, stride;  // position i lies at lower + i * stride
  TapRange taps;      // with stride phases, the largest count and the largest offset of any phase
  Divisor tap_count;
  int offset_step, tap_step;

  // In a strided dgrad, only every `tap_period`-th tap contributes to a given pixel of dx. The pixels that use the same
  // taps form a stride phase, and each position stands for one pixel of each phase. Phases are numbered by their lowest
  // tap; those with no tap come last.
  Divisor stride_phases, tap_period;
  int longest_phases;  // how many phases have `taps.count` taps; the others have one less
  int dilation, bias;
  int result_size;

  // For a stride phase: how many positions back its lowest tap reads (the quotient), and which of a position's pixels
  // is its own (the remainder).
  [[nodiscard]] ESTOC_HOST_DEVICE Divisor::Result phase_offset(int stride_phase) const {
    const auto [between, lowest_tap] = tap_period.divide(stride_phase);
    return stride_phases.divide(lowest_tap * dilation + between + bias);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE TapRange taps_of(int stride_phase) const {
    const int count = stride_phase >= int(tap_period.value) ? 0 : taps.count - int(stride_phase >= longest_phases);
    return {count, taps.first_offset - int(phase_offset(stride_phase).quotient) - (count - 1) * offset_step,
            stride_phase - (count - 1) * tap_step};
  }
};

struct Pixel {
  int image, h, w;
  int d = 0;
};

struct Windows {
  WindowAxis d, h, w;
  int images;
  int channels;       // of a group
  Divisor k_per_tap;  // a tap's channels, with their padding
  int filter_height;

  // A window's image, and its index among the positions along each axis.
  template <int rank> [[nodiscard]] ESTOC_HOST_DEVICE Pixel position(int index) const {
    const auto [row, j] = w.positions.divide(index);
    const auto [plane, i] = h.positions.divide(row);
    if constexpr (rank == 2) return {int(plane), int(i), int(j)};
    const auto [image, depth] = d.positions.divide(plane);
    return {int(image), int(i), int(j), int(depth)};
  }
  // The first pixel of a window, which may lie in the padding.
  template <int rank> [[nodiscard]] ESTOC_HOST_DEVICE Pixel corner(int index) const {
    const Pixel at = position<rank>(index);
    return {at.image, h.lower + at.h * h.stride, w.lower + at.w * w.stride, rank == 2 ? 0 : d.lower + at.d * d.stride};
  }
  template <int rank> [[nodiscard]] ESTOC_HOST_DEVICE bool is_inside(Pixel at) const {
    return u32(at.h) < u32(h.size) && u32(at.w) < u32(w.size) && (rank == 2 || u32(at.d) < u32(d.size));
  }

  // A stride phase's index along each axis.
  template <int rank> [[nodiscard]] ESTOC_HOST_DEVICE Pixel phase_of(int stride_phase) const {
    const auto [outer, j] = w.stride_phases.divide(stride_phase);
    if constexpr (rank == 2) return {0, int(outer), int(j)};
    const auto [depth, i] = h.stride_phases.divide(outer);
    return {0, int(i), int(j), int(depth)};
  }
};

// In wrapping arithmetic, since a pixel that does not exist may lie far outside.
ESTOC_HOST_DEVICE Pixel displaced(Pixel at, Pixel by) {
  return {at.image, int(u32(at.h) + by.h), int(u32(at.w) + by.w), int(u32(at.d) + by.d)};
}

// In elements. The view's batches are the images and their rows.
ESTOC_HOST_DEVICE i64 offset_of(const StridedView& image, Pixel at) {
  return at.image * image.outer_batch_stride + at.d * image.depth_stride + at.h * image.inner_batch_stride +
         at.w * image.row_stride;
}

struct TapIndex {
  int d, h, w, channel;
};

// A tap of the filter. Its row counts through the filter's depth and height.
struct FilterTap {
  int row, w;
};

// The taps of one work tile: all of them, or those of its stride phase.
template <int rank, bool stride_phases> struct Taps {
  TapRange d, h, w;

  ESTOC_HOST_DEVICE static Taps of(const Windows& windows, int stride_phase) {
    constexpr TapRange one{1, 0, 0};
    if constexpr (!stride_phases) return {rank == 2 ? one : windows.d.taps, windows.h.taps, windows.w.taps};
    const Pixel phase = windows.phase_of<rank>(stride_phase);
    return {rank == 2 ? one : windows.d.taps_of(phase.d), windows.h.taps_of(phase.h), windows.w.taps_of(phase.w)};
  }

  [[nodiscard]] ESTOC_HOST_DEVICE int count() const { return d.count * h.count * w.count; }

  [[nodiscard]] ESTOC_HOST_DEVICE TapIndex at(const Windows& windows, u32 tap, int channel) const {
    const auto [row, j] = split(tap, w, windows.w);
    if constexpr (rank == 2) return {0, int(row), int(j), channel};
    const auto [depth, i] = split(row, h, windows.h);
    return {int(depth), int(i), int(j), channel};
  }
  [[nodiscard]] ESTOC_HOST_DEVICE TapIndex at(const Windows& windows, int k) const {
    const auto [tap, channel] = windows.k_per_tap.divide(k);
    return at(windows, tap, channel);
  }

  // Advances along K by `tile_k`, which must divide `k_per_tap`.
  ESTOC_HOST_DEVICE void advance(const Windows& windows, TapIndex& index, int tile_k) const {
    index.channel += tile_k;
    if (index.channel < int(windows.k_per_tap.value)) return;
    index.channel = 0;
    if (++index.w < w.count) return;
    index.w = 0;
    if (++index.h < h.count || rank == 2) return;
    index.h = 0;
    ++index.d;
  }

  // In the image: from a window's corner to the first tap, and from there to any tap.
  [[nodiscard]] ESTOC_HOST_DEVICE Pixel first_offset() const {
    return {0, h.first_offset, w.first_offset, d.first_offset};
  }
  ESTOC_HOST_DEVICE static Pixel offset(const Windows& windows, TapIndex tap) {
    return {0, int(u32(tap.h) * windows.h.offset_step), int(u32(tap.w) * windows.w.offset_step),
            rank == 2 ? 0 : int(u32(tap.d) * windows.d.offset_step)};
  }

  // The same two in the filter.
  [[nodiscard]] ESTOC_HOST_DEVICE FilterTap first_in_filter(const Windows& windows) const {
    return {d.first_tap * windows.filter_height + h.first_tap, w.first_tap};
  }
  ESTOC_HOST_DEVICE static FilterTap offset_in_filter(const Windows& windows, TapIndex tap) {
    const u32 rows = rank == 2 ? 0 : u32(tap.d) * windows.d.tap_step * windows.filter_height;
    return {int(rows + u32(tap.h) * windows.h.tap_step), tap.w * windows.w.tap_step};
  }
  [[nodiscard]] ESTOC_HOST_DEVICE FilterTap in_filter(const Windows& windows, TapIndex tap) const {
    const FilterTap first = first_in_filter(windows), by = offset_in_filter(windows, tap);
    return {first.row + by.row, first.w + by.w};
  }

 private:
  ESTOC_HOST_DEVICE static Divisor::Result split(u32 tap, TapRange range, const WindowAxis& axis) {
    if constexpr (stride_phases) return {tap / greater(range.count, 1), tap % greater(range.count, 1)};
    return axis.tap_count.divide(tap);
  }
};

// A row of the result's matrices, or -1 for none. `image` is 0 if all images are one matrix.
struct ResultRow {
  int image, row;
};

// Maps a position to its pixel of the result. Positions past the end of a row or a column have none.
template <RowScatter scatter> class ResultPixels {
 public:
  ESTOC_HOST_DEVICE ResultPixels(const Windows& windows, int stride_phase) : windows_(windows) {
    const Pixel phase = windows.phase_of<scatter.rank>(stride_phase);
    first_ = {0, int(windows.h.phase_offset(phase.h).remainder), int(windows.w.phase_offset(phase.w).remainder),
              scatter.rank == 2 ? 0 : int(windows.d.phase_offset(phase.d).remainder)};
  }

  ESTOC_HOST_DEVICE ResultRow operator()(int position) const {
    const Pixel at = windows_.position<scatter.rank>(position);
    int row = scatter.per_image ? 0 : at.image;
    bool exists = true;
    const auto add = [&](const WindowAxis& axis, int first, int index) {
      const int pixel = first + index * int(axis.stride_phases.value);
      exists &= pixel < axis.result_size;
      row = row * axis.result_size + pixel;
    };
    if constexpr (scatter.rank == 3) add(windows_.d, first_.d, at.d);
    add(windows_.h, first_.h, at.h);
    add(windows_.w, first_.w, at.w);
    return {scatter.per_image ? at.image : 0, exists ? row : -1};
  }

 private:
  const Windows& windows_;
  Pixel first_{};
};

// What advances a window's corner by one stage of positions. Offsets count elements.
struct CornerStep {
  Pixel by;
  i64 offset, next_row, next_plane, next_image;  // the last three are added when W, H or D wraps
};

// An image's view has its images and their rows as batches. A filter's view has its taps as batches.
struct WindowArgument : OperandArgument {
  Windows windows;
  int group_rows, group_channels;  // from one group to the next
  CornerStep step{};
  int last_channel = ~0U >> 1;  // the last at which a load for fprop or dgrad may start
  int box_bytes = 0;            // that one TMA load of wgrad brings
};

}  // namespace estoc::detail
