// CpAsyncLoader's address maps for a convolution: implicit im2col of an image, and the filter.
#pragma once

#include <estoc/core/config.hpp>
#include <estoc/operand/cp_async_loader.hpp>
#include <estoc/operand/windows.hpp>

namespace estoc::detail {

inline constexpr int outside_any_image = -(1 << 30);

template <ThreadCopies copies> ESTOC_DEVICE i64 offset_in(const StridedView& image, int h, int w, int channel) {
  return h * image.inner_batch_stride + w * image.row_stride +
         channel * (copies.alignment > 1 ? 1 : image.column_stride);
}

// The tap and channel at each of a thread's positions along K. A stage lies within one tap, except under few_channels
// and fixed_channels.
template <Addressing addressing, bool stride_phases, ThreadCopies copies> class ThreadTaps {
 public:
  Taps<stride_phases> ranges{};

  ESTOC_DEVICE void seek(const Windows& windows, const WorkTile& work, int k) {
    ranges = ranges.of(windows, work.stride_phase);
    k_ = one_tap_per_stage ? k : work.k + k;
    k_left_ = work.k_end - work.k - k;
    if constexpr (one_tap_per_stage)
      taps_[0] = ranges.at(windows, work.k);
    else
      locate_each(windows);
  }
  ESTOC_DEVICE void advance(const Windows& windows) {
    k_left_ -= copies.tile_k;
    if constexpr (one_tap_per_stage) {
      ranges.advance(windows, taps_[0], copies.tile_k);
    } else {
      k_ += copies.tile_k;
      locate_each(windows);
    }
  }

  ESTOC_DEVICE TapIndex operator[](int j) const {
    return one_tap_per_stage ? TapIndex{taps_[0].h, taps_[0].w, taps_[0].channel + k_ + j * copies.k_step} : taps_[j];
  }
  [[nodiscard]] ESTOC_DEVICE bool exists(const Windows& windows, int j) const {
    return j * copies.k_step < k_left_ && (*this)[j].channel < windows.channels;
  }

 private:
  static constexpr bool one_tap_per_stage = addressing == Addressing::analytic || addressing == Addressing::optimized;

  ESTOC_DEVICE void locate_each(const Windows& windows) {
    ESTOC_UNROLL
    for (int j = 0; j < copies.k_count; ++j) {
      const int k = k_ + j * copies.k_step;
      taps_[j] = addressing == Addressing::fixed_channels
                     ? ranges.at(windows, u32(k) / copies.alignment, int(u32(k) % copies.alignment))
                     : ranges.at(windows, k);
    }
  }

  TapIndex taps_[one_tap_per_stage ? 1 : copies.k_count] = {};
  int k_ = 0, k_left_ = 0;
};

// The image of fprop and dgrad: a row for each window, and taps and channels along K.
template <Addressing addressing, bool stride_phases> struct Im2colMap {
  static constexpr int max_contiguous_threads = 8;  // so a thread keeps the state of few rows

  template <class T, ThreadCopies copies> class Cursor {
   public:
    ESTOC_DEVICE explicit Cursor(const WindowArgument& image) : image_(image) {}

    ESTOC_DEVICE void seek(const WorkTile& work, int row, int k) {
      const Windows& windows = image_.windows;
      taps_.seek(windows, work, k);
      group_ = static_cast<const T*>(image_.view.data) + work.batch * image_.group_channels * image_.view.column_stride;
      ESTOC_UNROLL
      for (int i = 0; i < copies.rows; ++i) {
        Pixel corner = windows.corner(row + i * copies.row_step);
        corner.h = corner.image < windows.images ? corner.h + taps_.ranges.h.first_offset : outside_any_image;
        corner.w += taps_.ranges.w.first_offset;
        corners_[i] = corner;
        if constexpr (addressing != Addressing::analytic) from_[i] = address_of(corner);
        if constexpr (addressing == Addressing::optimized) {
          masks_[i][0] = taps_inside(windows.h, taps_.ranges.h, corner.h);
          masks_[i][1] = taps_inside(windows.w, taps_.ranges.w, corner.w);
        }
      }
    }
    ESTOC_DEVICE void advance() { taps_.advance(image_.windows); }

    ESTOC_DEVICE CopySource<T> source_of(int i, int j) const {
      const Windows& windows = image_.windows;
      const TapIndex tap = taps_[j];
      const int dh = int(u32(tap.h) * windows.h.offset_step), dw = tap.w * windows.w.offset_step;
      const Pixel at{corners_[i].image, int(u32(corners_[i].h) + dh), corners_[i].w + dw};
      const bool inside = addressing == Addressing::optimized
                              ? (masks_[i][0] & 1U << (tap.h & 31)) != 0 && (masks_[i][1] & 1U << tap.w) != 0
                              : is_inside(windows, at.h, at.w);
      const T* const from = addressing == Addressing::analytic
                                ? address_of(at) + offset_in<copies>(image_.view, 0, 0, tap.channel)
                                : from_[i] + offset_in<copies>(image_.view, dh, dw, tap.channel);
      return {from, inside && taps_.exists(windows, j)};
    }

   private:
    ESTOC_DEVICE const T* address_of(Pixel at) const {
      return group_ + at.image * image_.view.outer_batch_stride + offset_in<copies>(image_.view, at.h, at.w, 0);
    }
    ESTOC_DEVICE static u32 taps_inside(const WindowAxis& axis, TapRange range, int first) {
      u32 mask = 0;
      ESTOC_NO_UNROLL
      for (int tap = 0; tap < range.count; ++tap)
        mask |= u32(u32(first + tap * axis.offset_step) < u32(axis.size)) << tap;
      return mask;
    }

    // Each addressing reads only some of these, and the rest take no registers.
    const WindowArgument& image_;
    const T* group_ = nullptr;
    Pixel corners_[copies.rows] = {};
    const T* from_[copies.rows] = {};
    u32 masks_[copies.rows][2] = {};
    ThreadTaps<addressing, stride_phases, copies> taps_;
  };
};

// The filter of fprop and dgrad.
template <Addressing addressing, bool stride_phases> struct FilterMap {
  static constexpr int max_contiguous_threads = 32;

  template <class T, ThreadCopies copies> class Cursor {
   public:
    ESTOC_DEVICE explicit Cursor(const WindowArgument& filter) : filter_(filter) {}

    ESTOC_DEVICE void seek(const WorkTile& work, int row, int k) {
      taps_.seek(filter_.windows, work, k);
      rows_left_ = filter_.rows - row;
      from_ = static_cast<const T*>(filter_.view.data) + offset_of(taps_.ranges.h.first_tap, taps_.ranges.w.first_tap,
                                                                   row + work.batch * filter_.group_rows,
                                                                   work.batch * filter_.group_channels);
    }
    ESTOC_DEVICE void advance() { taps_.advance(filter_.windows); }

    ESTOC_DEVICE CopySource<T> source_of(int i, int j) const {
      const Windows& windows = filter_.windows;
      const TapIndex tap = taps_[j];
      const int row = i * copies.row_step;
      return {from_ + offset_of(int(u32(tap.h) * windows.h.tap_step), tap.w * windows.w.tap_step, row, tap.channel),
              row < rows_left_ && taps_.exists(windows, j)};
    }

   private:
    [[nodiscard]] ESTOC_DEVICE i64 offset_of(int dh, int dw, int row, int channel) const {
      const StridedView& view = filter_.view;
      constexpr bool vectorized = copies.alignment > 1;
      return dh * view.outer_batch_stride + dw * view.inner_batch_stride +
             channel * (vectorized && copies.k_major ? 1 : view.column_stride) +
             row * (vectorized && !copies.k_major ? 1 : view.row_stride);
    }

    const WindowArgument& filter_;
    const T* from_ = nullptr;
    int rows_left_ = 0;
    ThreadTaps<addressing, stride_phases, copies> taps_;
  };
};

// The image of wgrad: a row for each tap and channel, and windows along K. With optimized addressing, the windows'
// corners advance by additions alone, with no division.
template <Addressing addressing> struct Im2colKMap {
  static constexpr int max_contiguous_threads = 16;

  template <class T, ThreadCopies copies> class Cursor {
   public:
    ESTOC_DEVICE explicit Cursor(const WindowArgument& image) : image_(image) {}

    ESTOC_DEVICE void seek(const WorkTile& work, int row, int k) {
      const Windows& windows = image_.windows;
      ESTOC_UNROLL
      for (int i = 0; i < copies.rows; ++i) {
        const int tap_row = row + i * copies.row_step;
        const TapIndex tap = Taps<false>::of(windows, 0).at(windows, tap_row);
        const bool exists = tap_row < image_.rows && tap.channel < windows.channels;
        const int h = exists ? tap.h * windows.h.offset_step : outside_any_image, w = tap.w * windows.w.offset_step;
        taps_[i] = {h, w, offset_in<copies>(image_.view, h, w, work.batch * image_.group_channels + tap.channel)};
      }
      position_ = work.k + k;
      k_left_ = work.k_end - position_;
      ESTOC_UNROLL
      for (int j = 0; incremental && j < copies.k_count; ++j) corners_[j] = corner_at(j);
    }

    ESTOC_DEVICE void advance() {
      position_ += copies.tile_k;
      k_left_ -= copies.tile_k;
      ESTOC_UNROLL
      for (int j = 0; incremental && j < copies.k_count; ++j) step(corners_[j]);
    }

    ESTOC_DEVICE CopySource<T> source_of(int i, int j) const {
      const Location corner = incremental ? corners_[j] : corner_at(j);
      return {static_cast<const T*>(image_.view.data) + (corner.offset + taps_[i].offset),
              j * copies.k_step < k_left_ && is_inside(image_.windows, corner.h + taps_[i].h, corner.w + taps_[i].w)};
    }

   private:
    static constexpr bool incremental = addressing == Addressing::optimized;

    struct Location {
      int h, w;
      i64 offset;
    };

    [[nodiscard]] ESTOC_DEVICE Location corner_at(int j) const {
      const Pixel at = image_.windows.corner(position_ + j * copies.k_step);
      return {at.h, at.w, at.image * image_.view.outer_batch_stride + offset_in<copies>(image_.view, at.h, at.w, 0)};
    }

    ESTOC_DEVICE static bool wraps(const WindowAxis& axis, int& at) {
      const int length = int(axis.positions.value) * axis.stride;
      const bool past = at >= axis.lower + length;
      at -= past ? length : 0;
      return past;
    }
    ESTOC_DEVICE void step(Location& corner) const {
      const CornerStep& delta = image_.step;
      corner = {corner.h + delta.h, corner.w + delta.w, corner.offset + delta.offset};
      if (wraps(image_.windows.w, corner.w)) {
        corner.h += image_.windows.h.stride;
        corner.offset += delta.next_row;
      }
      if (wraps(image_.windows.h, corner.h)) corner.offset += delta.next_image;
    }

    const WindowArgument& image_;
    Location taps_[copies.rows] = {}, corners_[copies.k_count] = {};
    int position_ = 0, k_left_ = 0;
  };
};

}  // namespace estoc::detail
