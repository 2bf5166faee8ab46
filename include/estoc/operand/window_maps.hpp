// How the threads of a CpAsyncLoader operand find a convolution's windows and its filter.
#pragma once

#include <estoc/core/config.hpp>
#include <estoc/operand/cp_async_loader.hpp>
#include <estoc/operand/windows.hpp>

namespace estoc::detail {

inline constexpr int outside_any_image = -(1 << 30);

template <ThreadCopies share> ESTOC_DEVICE i64 offset_in(const StridedView& image, int h, int w, int channel) {
  return h * image.inner_batch_stride + w * image.row_stride +
         channel * (share.alignment > 1 ? 1 : image.column_stride);
}

// The taps at a thread's places along K. A stage lies within one tap, unless the channels are few or fixed.
template <Addressing addressing, bool stride_phases, ThreadCopies share> class OwnTaps {
 public:
  Taps<stride_phases> runs{};

  ESTOC_DEVICE void seek(const Windows& windows, const WorkTile& work, int k) {
    runs = runs.of(windows, work.stride_phase);
    k_ = by_stages ? k : work.k + k;
    depth_left_ = work.k_end - work.k - k;
    if constexpr (by_stages)
      taps_[0] = runs.at(windows, work.k);
    else
      find_each(windows);
  }
  ESTOC_DEVICE void advance(const Windows& windows) {
    depth_left_ -= share.depth;
    if constexpr (by_stages) {
      runs.advance(windows, taps_[0], share.depth);
    } else {
      k_ += share.depth;
      find_each(windows);
    }
  }

  ESTOC_DEVICE TapIndex operator[](int j) const {
    return by_stages ? TapIndex{taps_[0].h, taps_[0].w, taps_[0].channel + k_ + j * share.k_step} : taps_[j];
  }
  [[nodiscard]] ESTOC_DEVICE bool exists(const Windows& windows, int j) const {
    return j * share.k_step < depth_left_ && (*this)[j].channel < windows.channels;
  }

 private:
  static constexpr bool by_stages = addressing == Addressing::analytic || addressing == Addressing::optimized;

  ESTOC_DEVICE void find_each(const Windows& windows) {
    ESTOC_UNROLL
    for (int j = 0; j < share.ks; ++j) {
      const int k = k_ + j * share.k_step;
      taps_[j] = addressing == Addressing::fixed_channels
                     ? runs.at(windows, u32(k) / share.alignment, int(u32(k) % share.alignment))
                     : runs.at(windows, k);
    }
  }

  TapIndex taps_[by_stages ? 1 : share.ks] = {};
  int k_ = 0, depth_left_ = 0;
};

// The image of fprop and dgrad: a row for each position.
template <Addressing addressing, bool stride_phases> struct WindowRowsMap {
  static constexpr int most_along = 8;  // which leaves a thread few rows to remember

  template <class T, ThreadCopies share> class Cursor {
   public:
    ESTOC_DEVICE explicit Cursor(const WindowArgument& image) : image_(image) {}

    ESTOC_DEVICE void seek(const WorkTile& work, int row, int k) {
      const Windows& windows = image_.windows;
      taps_.seek(windows, work, k);
      group_ = static_cast<const T*>(image_.view.data) + work.batch * image_.group_channels * image_.view.column_stride;
      ESTOC_UNROLL
      for (int i = 0; i < share.rows; ++i) {
        Pixel corner = windows.corner(row + i * share.row_step);
        corner.h = corner.image < windows.images ? corner.h + taps_.runs.h.first_offset : outside_any_image;
        corner.w += taps_.runs.w.first_offset;
        corners_[i] = corner;
        if constexpr (addressing != Addressing::analytic) from_[i] = address_of(corner);
        if constexpr (addressing == Addressing::optimized) {
          masks_[i][0] = taps_inside(windows.h, taps_.runs.h, corner.h);
          masks_[i][1] = taps_inside(windows.w, taps_.runs.w, corner.w);
        }
      }
    }
    ESTOC_DEVICE void advance() { taps_.advance(image_.windows); }

    ESTOC_DEVICE Found<T> find(int i, int j) const {
      const Windows& windows = image_.windows;
      const TapIndex tap = taps_[j];
      const int down = int(u32(tap.h) * windows.h.offset_step), across = tap.w * windows.w.offset_step;
      const Pixel at{corners_[i].image, int(u32(corners_[i].h) + down), corners_[i].w + across};
      const bool inside = addressing == Addressing::optimized
                              ? (masks_[i][0] & 1U << (tap.h & 31)) != 0 && (masks_[i][1] & 1U << tap.w) != 0
                              : is_inside(windows, at.h, at.w);
      const T* const from = addressing == Addressing::analytic
                                ? address_of(at) + offset_in<share>(image_.view, 0, 0, tap.channel)
                                : from_[i] + offset_in<share>(image_.view, down, across, tap.channel);
      return {from, inside && taps_.exists(windows, j)};
    }

   private:
    ESTOC_DEVICE const T* address_of(Pixel at) const {
      return group_ + at.image * image_.view.outer_batch_stride + offset_in<share>(image_.view, at.h, at.w, 0);
    }
    ESTOC_DEVICE static u32 taps_inside(const WindowAxis& axis, TapRun run, int first) {
      u32 mask = 0;
      ESTOC_NO_UNROLL
      for (int tap = 0; tap < run.count; ++tap)
        mask |= u32(u32(first + tap * axis.offset_step) < u32(axis.size)) << tap;
      return mask;
    }

    // Each addressing reads only some of these, and the rest take no registers.
    const WindowArgument& image_;
    const T* group_ = nullptr;
    Pixel corners_[share.rows] = {};
    const T* from_[share.rows] = {};
    u32 masks_[share.rows][2] = {};
    OwnTaps<addressing, stride_phases, share> taps_;
  };
};

// Their filter.
template <Addressing addressing, bool stride_phases> struct FilterMap {
  static constexpr int most_along = 32;

  template <class T, ThreadCopies share> class Cursor {
   public:
    ESTOC_DEVICE explicit Cursor(const WindowArgument& filter) : filter_(filter) {}

    ESTOC_DEVICE void seek(const WorkTile& work, int row, int k) {
      taps_.seek(filter_.windows, work, k);
      rows_left_ = filter_.rows - row;
      from_ = static_cast<const T*>(filter_.view.data) + offset_of(taps_.runs.h.first_tap, taps_.runs.w.first_tap,
                                                                   row + work.batch * filter_.group_rows,
                                                                   work.batch * filter_.group_channels);
    }
    ESTOC_DEVICE void advance() { taps_.advance(filter_.windows); }

    ESTOC_DEVICE Found<T> find(int i, int j) const {
      const Windows& windows = filter_.windows;
      const TapIndex tap = taps_[j];
      const int row = i * share.row_step;
      return {from_ + offset_of(int(u32(tap.h) * windows.h.tap_step), tap.w * windows.w.tap_step, row, tap.channel),
              row < rows_left_ && taps_.exists(windows, j)};
    }

   private:
    [[nodiscard]] ESTOC_DEVICE i64 offset_of(int down, int across, int row, int channel) const {
      const StridedView& view = filter_.view;
      constexpr bool wide = share.alignment > 1;
      return down * view.outer_batch_stride + across * view.inner_batch_stride +
             channel * (wide && share.k_major ? 1 : view.column_stride) +
             row * (wide && !share.k_major ? 1 : view.row_stride);
    }

    const WindowArgument& filter_;
    const T* from_ = nullptr;
    int rows_left_ = 0;
    OwnTaps<addressing, stride_phases, share> taps_;
  };
};

// The image of wgrad: a row for each tap and channel, and positions along K. Optimized, the corners move on by
// additions alone.
template <Addressing addressing> struct WindowsAlongKMap {
  static constexpr int most_along = 16;

  template <class T, ThreadCopies share> class Cursor {
   public:
    ESTOC_DEVICE explicit Cursor(const WindowArgument& image) : image_(image) {}

    ESTOC_DEVICE void seek(const WorkTile& work, int row, int k) {
      const Windows& windows = image_.windows;
      ESTOC_UNROLL
      for (int i = 0; i < share.rows; ++i) {
        const int own = row + i * share.row_step;
        const TapIndex tap = Taps<false>::of(windows, 0).at(windows, own);
        const bool exists = own < image_.rows && tap.channel < windows.channels;
        const int h = exists ? tap.h * windows.h.offset_step : outside_any_image, w = tap.w * windows.w.offset_step;
        taps_[i] = {h, w, offset_in<share>(image_.view, h, w, work.batch * image_.group_channels + tap.channel)};
      }
      position_ = work.k + k;
      depth_left_ = work.k_end - position_;
      ESTOC_UNROLL
      for (int j = 0; steps && j < share.ks; ++j) corners_[j] = corner_at(j);
    }

    ESTOC_DEVICE void advance() {
      position_ += share.depth;
      depth_left_ -= share.depth;
      ESTOC_UNROLL
      for (int j = 0; steps && j < share.ks; ++j) step(corners_[j]);
    }

    ESTOC_DEVICE Found<T> find(int i, int j) const {
      const Place corner = steps ? corners_[j] : corner_at(j);
      return {
          static_cast<const T*>(image_.view.data) + (corner.offset + taps_[i].offset),
          j * share.k_step < depth_left_ && is_inside(image_.windows, corner.h + taps_[i].h, corner.w + taps_[i].w)};
    }

   private:
    static constexpr bool steps = addressing == Addressing::optimized;

    struct Place {
      int h, w;
      i64 offset;
    };

    [[nodiscard]] ESTOC_DEVICE Place corner_at(int j) const {
      const Pixel at = image_.windows.corner(position_ + j * share.k_step);
      return {at.h, at.w, at.image * image_.view.outer_batch_stride + offset_in<share>(image_.view, at.h, at.w, 0)};
    }

    ESTOC_DEVICE static bool wraps(const WindowAxis& axis, int& at) {
      const int length = int(axis.positions.value) * axis.stride;
      const bool past = at >= axis.lower + length;
      at -= past ? length : 0;
      return past;
    }
    ESTOC_DEVICE void step(Place& corner) const {
      const CornerStep& by = image_.step;
      corner = {corner.h + by.h, corner.w + by.w, corner.offset + by.offset};
      if (wraps(image_.windows.w, corner.w)) {
        corner.h += image_.windows.h.stride;
        corner.offset += by.next_row;
      }
      if (wraps(image_.windows.h, corner.h)) corner.offset += by.next_image;
    }

    const WindowArgument& image_;
    Place taps_[share.rows] = {}, corners_[share.ks] = {};
    int position_ = 0, depth_left_ = 0;
  };
};

}  // namespace estoc::detail
