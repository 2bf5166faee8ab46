// The index arithmetic of implicit im2col. One dimension of the im2col matrix counts the positions of the window over
// all images. The other counts taps along H, taps along W and channels, the last fastest. Plain C++, for the host too.
#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/operand/work_tile.hpp>
#include <estoc/spec/operand_spec.hpp>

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
};

struct Windows {
  WindowAxis h, w;
  int images;
  int channels;       // of a group
  Divisor k_per_tap;  // a tap's channels, with their padding

  // A window's image, and its row and column among the positions.
  [[nodiscard]] ESTOC_HOST_DEVICE Pixel position(int index) const {
    const auto [row, j] = w.positions.divide(index);
    const auto [image, i] = h.positions.divide(row);
    return {int(image), int(i), int(j)};
  }
  // The first pixel of a window, which may lie in the padding.
  [[nodiscard]] ESTOC_HOST_DEVICE Pixel corner(int index) const {
    const Pixel at = position(index);
    return {at.image, h.lower + at.h * h.stride, w.lower + at.w * w.stride};
  }
};

ESTOC_HOST_DEVICE bool is_inside(const Windows& windows, int h, int w) {
  return u32(h) < u32(windows.h.size) && u32(w) < u32(windows.w.size);
}

struct TapIndex {
  int h, w, channel;
};

// The taps of one work tile: all of them, or those of its stride phase.
template <bool stride_phases> struct Taps {
  TapRange h, w;

  ESTOC_HOST_DEVICE static Taps of(const Windows& windows, int stride_phase) {
    if constexpr (!stride_phases) return {windows.h.taps, windows.w.taps};
    const auto [i, j] = windows.w.stride_phases.divide(stride_phase);
    return {windows.h.taps_of(i), windows.w.taps_of(j)};
  }

  [[nodiscard]] ESTOC_HOST_DEVICE TapIndex at(const Windows& windows, u32 tap, int channel) const {
    if (stride_phases) return {int(tap / greater(w.count, 1)), int(tap % greater(w.count, 1)), channel};
    const auto [i, j] = windows.w.tap_count.divide(tap);
    return {int(i), int(j), channel};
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
    ++index.h;
  }
};

// Maps a position to its pixel of the result, counted over all images, or to -1 past the end of a row or column.
class ResultPixels {
 public:
  ESTOC_HOST_DEVICE ResultPixels(const Windows& windows, int stride_phase) : windows_(windows) {
    const auto [i, j] = windows.w.stride_phases.divide(stride_phase);
    first_h_ = int(windows.h.phase_offset(int(i)).remainder);
    first_w_ = int(windows.w.phase_offset(int(j)).remainder);
  }

  ESTOC_HOST_DEVICE int operator()(int position) const {
    const Pixel at = windows_.position(position);
    const int h = first_h_ + at.h * int(windows_.h.stride_phases.value), height = windows_.h.result_size;
    const int w = first_w_ + at.w * int(windows_.w.stride_phases.value), width = windows_.w.result_size;
    return h < height && w < width ? (at.image * height + h) * width + w : -1;
  }

 private:
  const Windows& windows_;
  int first_h_, first_w_;
};

// What advances a window's corner by one stage of positions. Offsets count elements.
struct CornerStep {
  int h, w;
  i64 offset, next_row, next_image;  // the last two are added when W or H wraps
};

// An image's view has its images and their rows as batches. A filter's view has its taps as batches.
struct WindowArgument : OperandArgument {
  Windows windows;
  int group_rows, group_channels;  // from one group to the next
  CornerStep step;
  int last_channel = ~0U >> 1;  // the last at which a load for fprop or dgrad may start
};

}  // namespace estoc::detail
