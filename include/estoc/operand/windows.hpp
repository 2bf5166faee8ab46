// A convolution's windows over an image, as one side of a product. The other side of the same operand counts taps
// along H, taps along W and channels, the last fastest. Plain C++, for the host too.
#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/operand/work_tile.hpp>
#include <estoc/spec/operand_spec.hpp>

namespace estoc::detail {

// Along one axis, tap j reads the image `first_offset + j * offset_step` beyond a position, and the filter at
// `first_tap + j * tap_step`.
struct TapRun {
  int count, first_offset, first_tap;
};

struct WindowAxis {
  int size;  // of the image
  Divisor positions;
  int lower, stride;  // position i lies at lower + i * stride
  TapRun taps;        // with stride phases, the longest run's count, and the greatest offset
  Divisor tap_count;
  int offset_step, tap_step;

  // In a strided dgrad, only every so many taps meet a result. Results with the same ones form a stride phase: one of
  // `stride phases` neighbours at each position. Stride phases are numbered by their lowest tap; those with none come
  // last.
  Divisor stride_phases, tap_period;
  int longest_runs;  // the others have one tap less
  int dilation, bias;
  int result_size;

  // Which of the neighbours a stride phase is, and how many positions its lowest tap lies back.
  [[nodiscard]] ESTOC_HOST_DEVICE Divisor::Result place_of(int stride_phase) const {
    const auto [between, lowest_tap] = tap_period.divide(stride_phase);
    return stride_phases.divide(lowest_tap * dilation + between + bias);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE TapRun taps_of(int stride_phase) const {
    const int count = stride_phase >= int(tap_period.value) ? 0 : taps.count - int(stride_phase >= longest_runs);
    return {count, taps.first_offset - int(place_of(stride_phase).quotient) - (count - 1) * offset_step,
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
  Divisor tap_pitch;  // what a tap takes of the product's side: its channels, rounded up

  // Counted in positions.
  [[nodiscard]] ESTOC_HOST_DEVICE Pixel position(int index) const {
    const auto [row, across] = w.positions.divide(index);
    const auto [image, down] = h.positions.divide(row);
    return {int(image), int(down), int(across)};
  }
  // Counted in the image's pixels.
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

// The taps of one piece of work.
template <bool stride_phases> struct Taps {
  TapRun h, w;

  ESTOC_HOST_DEVICE static Taps of(const Windows& windows, int stride_phase) {
    if constexpr (!stride_phases) return {windows.h.taps, windows.w.taps};
    const auto [down, across] = windows.w.stride_phases.divide(stride_phase);
    return {windows.h.taps_of(down), windows.w.taps_of(across)};
  }

  [[nodiscard]] ESTOC_HOST_DEVICE TapIndex at(const Windows& windows, u32 tap, int channel) const {
    if (stride_phases) return {int(tap / greater(w.count, 1)), int(tap % greater(w.count, 1)), channel};
    const auto [down, across] = windows.w.tap_count.divide(tap);
    return {int(down), int(across), channel};
  }
  [[nodiscard]] ESTOC_HOST_DEVICE TapIndex at(const Windows& windows, int k) const {
    const auto [tap, channel] = windows.tap_pitch.divide(k);
    return at(windows, tap, channel);
  }

  // By a `depth` that divides the pitch.
  ESTOC_HOST_DEVICE void advance(const Windows& windows, TapIndex& index, int depth) const {
    index.channel += depth;
    if (index.channel < int(windows.tap_pitch.value)) return;
    index.channel = 0;
    if (++index.w < w.count) return;
    index.w = 0;
    ++index.h;
  }
};

// From a position to its pixel of the result, counted over all images, or to -1 past the end of a row or column.
class ResultPixels {
 public:
  ESTOC_HOST_DEVICE ResultPixels(const Windows& windows, int stride_phase) : windows_(windows) {
    const auto [down, across] = windows.w.stride_phases.divide(stride_phase);
    first_h_ = int(windows.h.place_of(int(down)).remainder);
    first_w_ = int(windows.w.place_of(int(across)).remainder);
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

// What moves a corner on by one stage of positions. Offsets count elements.
struct CornerStep {
  int h, w;
  i64 offset, next_row, next_image;  // the last two are added when W or H wraps
};

// An image's view has its images and their rows as batches. A filter's has its taps, each a matrix of this operand.
struct WindowArgument : OperandArgument {
  Windows windows;
  int group_rows, group_channels;  // from one group to the next
  CornerStep step;
  int last_channel = ~0U >> 1;  // at which a load for fprop or dgrad may start
};

}  // namespace estoc::detail
