// CpAsyncLoader's address maps for a convolution: implicit im2col of an image, and the filter.
#pragma once

#include <estoc/core/config.hpp>
#include <estoc/operand/cp_async_loader.hpp>
#include <estoc/operand/windows.hpp>

namespace estoc::detail {

inline constexpr int outside_any_image = -(1 << 30);

template <ThreadCopies copies> ESTOC_DEVICE i64 offset_in(const StridedView& image, Pixel at, int channel) {
  return offset_of(image, at) + channel * (copies.alignment > 1 ? 1 : image.column_stride);
}

// The tap and channel at each of a thread's positions along K. A stage lies within one tap, except under few_channels
// and fixed_channels.
template <ConvSpec conv, ThreadCopies copies> class ThreadTaps {
 public:
  Taps<conv.rank, conv.stride_phases> ranges{};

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
    return one_tap_per_stage ? TapIndex{taps_[0].d, taps_[0].h, taps_[0].w, taps_[0].channel + k_ + j * copies.k_step}
                             : taps_[j];
  }
  [[nodiscard]] ESTOC_DEVICE bool exists(const Windows& windows, int j) const {
    return j * copies.k_step < k_left_ && (*this)[j].channel < windows.channels;
  }

 private:
  static constexpr Addressing addressing = conv.addressing;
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
template <ConvSpec conv> struct Im2colMap {
  static constexpr Addressing addressing = conv.addressing;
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
        Pixel corner = displaced(windows.corner<conv.rank>(row + i * copies.row_step), taps_.ranges.first_offset());
        if (corner.image >= windows.images) corner.h = outside_any_image;
        corners_[i] = corner;
        if constexpr (addressing != Addressing::analytic) from_[i] = address_of(corner);
        if constexpr (addressing == Addressing::optimized) {
          masks_[i][0] = taps_inside(windows.h, taps_.ranges.h, corner.h);
          masks_[i][1] = taps_inside(windows.w, taps_.ranges.w, corner.w);
          if constexpr (conv.rank == 3) masks_[i][2] = taps_inside(windows.d, taps_.ranges.d, corner.d);
        }
      }
    }
    ESTOC_DEVICE void advance() { taps_.advance(image_.windows); }

    ESTOC_DEVICE CopySource<T> source_of(int i, int j) const {
      const Windows& windows = image_.windows;
      const TapIndex tap = taps_[j];
      const Pixel by = taps_.ranges.offset(windows, tap), at = displaced(corners_[i], by);
      const auto has_tap = [&](int axis, int index) { return (masks_[i][axis] & 1U << (index & 31)) != 0; };
      const bool inside = addressing == Addressing::optimized
                              ? has_tap(0, tap.h) && has_tap(1, tap.w) && (conv.rank == 2 || has_tap(2, tap.d))
                              : windows.is_inside<conv.rank>(at);
      const T* const from = addressing == Addressing::analytic
                                ? address_of(at) + offset_in<copies>(image_.view, {}, tap.channel)
                                : from_[i] + offset_in<copies>(image_.view, by, tap.channel);
      return {from, inside && taps_.exists(windows, j)};
    }

   private:
    ESTOC_DEVICE const T* address_of(Pixel at) const { return group_ + offset_of(image_.view, at); }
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
    u32 masks_[copies.rows][3] = {};
    ThreadTaps<conv, copies> taps_;
  };
};

// The filter of fprop and dgrad.
template <ConvSpec conv> struct FilterMap {
  static constexpr int max_contiguous_threads = 32;

  template <class T, ThreadCopies copies> class Cursor {
   public:
    ESTOC_DEVICE explicit Cursor(const WindowArgument& filter) : filter_(filter) {}

    ESTOC_DEVICE void seek(const WorkTile& work, int row, int k) {
      taps_.seek(filter_.windows, work, k);
      rows_left_ = filter_.rows - row;
      from_ = static_cast<const T*>(filter_.view.data) + offset_of(taps_.ranges.first_in_filter(filter_.windows),
                                                                   row + work.batch * filter_.group_rows,
                                                                   work.batch * filter_.group_channels);
    }
    ESTOC_DEVICE void advance() { taps_.advance(filter_.windows); }

    ESTOC_DEVICE CopySource<T> source_of(int i, int j) const {
      const Windows& windows = filter_.windows;
      const TapIndex tap = taps_[j];
      const int row = i * copies.row_step;
      return {from_ + offset_of(taps_.ranges.offset_in_filter(windows, tap), row, tap.channel),
              row < rows_left_ && taps_.exists(windows, j)};
    }

   private:
    [[nodiscard]] ESTOC_DEVICE i64 offset_of(FilterTap tap, int row, int channel) const {
      const StridedView& view = filter_.view;
      constexpr bool vectorized = copies.alignment > 1;
      return tap.row * view.outer_batch_stride + tap.w * view.inner_batch_stride +
             channel * (vectorized && copies.k_major ? 1 : view.column_stride) +
             row * (vectorized && !copies.k_major ? 1 : view.row_stride);
    }

    const WindowArgument& filter_;
    const T* from_ = nullptr;
    int rows_left_ = 0;
    ThreadTaps<conv, copies> taps_;
  };
};

// The image of wgrad: a row for each tap and channel, and windows along K. With optimized addressing, the windows'
// corners advance by additions alone, with no division.
template <ConvSpec conv> struct Im2colKMap {
  static constexpr int max_contiguous_threads = 16;

  template <class T, ThreadCopies copies> class Cursor {
   public:
    ESTOC_DEVICE explicit Cursor(const WindowArgument& image) : image_(image) {}

    ESTOC_DEVICE void seek(const WorkTile& work, int row, int k) {
      const Windows& windows = image_.windows;
      const auto taps = Taps<conv.rank, false>::of(windows, 0);
      ESTOC_UNROLL
      for (int i = 0; i < copies.rows; ++i) {
        const int tap_row = row + i * copies.row_step;
        const TapIndex tap = taps.at(windows, tap_row);
        Pixel by = taps.offset(windows, tap);
        if (tap_row >= image_.rows || tap.channel >= windows.channels) by.h = outside_any_image;
        taps_[i] = {by, offset_in<copies>(image_.view, by, work.batch * image_.group_channels + tap.channel)};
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
              j * copies.k_step < k_left_ && image_.windows.is_inside<conv.rank>(displaced(corner.at, taps_[i].at))};
    }

   private:
    static constexpr bool incremental = conv.addressing == Addressing::optimized;

    struct Location {
      Pixel at;
      i64 offset;
    };

    [[nodiscard]] ESTOC_DEVICE Location corner_at(int j) const {
      const Pixel at = image_.windows.corner<conv.rank>(position_ + j * copies.k_step);
      return {at, offset_of(image_.view, at)};
    }

    ESTOC_DEVICE static bool wraps(const WindowAxis& axis, int& at) {
      const int length = int(axis.positions.value) * axis.stride;
      const bool past = at >= axis.lower + length;
      at -= past ? length : 0;
      return past;
    }
    ESTOC_DEVICE void step(Location& corner) const {
      const CornerStep& delta = image_.step;
      const Windows& windows = image_.windows;
      corner = {displaced(corner.at, delta.by), corner.offset + delta.offset};
      if (wraps(windows.w, corner.at.w)) {
        corner.at.h += windows.h.stride;
        corner.offset += delta.next_row;
      }
      if (wraps(windows.h, corner.at.h)) {
        corner.at.d += windows.d.stride;
        corner.offset += delta.next_plane;
      }
      if (conv.rank == 3 && wraps(windows.d, corner.at.d)) corner.offset += delta.next_image;
    }

    const WindowArgument& image_;
    Location taps_[copies.rows] = {}, corners_[copies.k_count] = {};
    int position_ = 0, k_left_ = 0;
  };
};

}  // namespace estoc::detail
