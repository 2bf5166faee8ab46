// Hopper's loaders for a convolution: TMA im2col for images, and tiled TMA for the filter.
#pragma once

#include <estoc/operand/tma_matrix.hpp>
#include <estoc/operand/windows.hpp>

namespace estoc::detail {

// For tap reuse: the tiles of several taps, `step` bytes apart, seen as one tile of `taps` times the K.
template <class TapTile, int taps, int step> struct TileOfTaps {
  using Element = typename TapTile::Element;
  static constexpr arch::Major major = TapTile::major;
  static constexpr int extent = TapTile::extent, depth = taps * TapTile::depth;
  static constexpr int bytes = round_up(TapTile::bytes + (taps - 1) * step, 1024);

  arch::SharedAddress base;

  ESTOC_DEVICE static constexpr u32 offset(u32 mn, u32 k) { return TapTile::offset(mn, k); }
  ESTOC_DEVICE u64 descriptor(u32 mn, u32 k) const {
    return TapTile{base}.descriptor(mn, k % TapTile::depth, k / TapTile::depth * step);
  }
};

// Tap reuse in wgrad, where the taps lie along N: each box of 64 columns starts one pixel after the box before it.
template <class T> struct ShiftedBoxes {
  using Element = T;
  static constexpr arch::Major major = arch::Major::mn;
  static constexpr int depth = 64, extent = reused_taps * depth, bytes = 128 * (depth + halo_pixels);

  arch::SharedAddress base;

  ESTOC_DEVICE u64 descriptor(u32 /*mn*/, u32 k) const {
    return advanced(arch::matrix_descriptor(base, 128, 1024, arch::Swizzle::bytes128), 128 * k);
  }
};

// The current tap and channel along K. With several `taps` in a stage, `index.channel` counts `taps` for each channel.
template <class TapTile, int taps, bool stride_phases> struct TapIterator {
  Taps<stride_phases> ranges{};
  TapIndex index{};

  ESTOC_DEVICE void seek(const Windows& windows, const WorkTile& work) {
    ranges = ranges.of(windows, work.stride_phase);
    index = work.k == 0 ? TapIndex{} : ranges.at(windows, work.k);
  }
  ESTOC_DEVICE void advance(const Windows& windows) { ranges.advance(windows, index, taps * TapTile::depth); }
  [[nodiscard]] ESTOC_DEVICE int channel() const { return int(u32(index.channel) / taps); }
};

// The image of fprop and dgrad: a row for each window, and taps and channels along K.
template <class TapTile, int taps, bool stride_phases> class TmaIm2col {
 public:
  using Tile = TileOfTaps<TapTile, taps, 128>;

  ESTOC_DEVICE TmaIm2col(const WindowArgument& image, Multicast /*multicast*/) : image_(image) {}
  ESTOC_DEVICE static void prefetch_descriptor(const WindowArgument& image) { arch::prefetch_tensor_map(image.map); }

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) {
    corner_ = image_.windows.corner(first_row);
    first_channel_ = work.batch * image_.group_channels;
    tap_.seek(image_.windows, work);
  }
  ESTOC_DEVICE void advance() { tap_.advance(image_.windows); }
  [[nodiscard]] ESTOC_DEVICE u32 bytes() const { return Tile::bytes; }

  ESTOC_DEVICE void load(Tile tile, arch::SharedAddress barrier) const {
    const int at[] = {first_channel_ + lesser(tap_.channel(), image_.last_channel), corner_.w, corner_.h,
                      corner_.image};
    const int offsets[] = {tap_.ranges.w.first_offset + tap_.index.w * image_.windows.w.offset_step,
                           tap_.ranges.h.first_offset + tap_.index.h * image_.windows.h.offset_step};
    arch::tma_load_im2col(tile.base, image_.map, at, offsets, barrier);
  }

 private:
  const WindowArgument& image_;
  Pixel corner_{};
  int first_channel_ = 0;
  TapIterator<TapTile, taps, stride_phases> tap_;
};

// The filter of fprop and dgrad: a matrix for each tap.
template <class TapTile, int taps, bool stride_phases> class TmaFilter {
  using Matrix = TmaMatrix<TapTile, true>;

 public:
  using Tile = TileOfTaps<TapTile, taps, TapTile::bytes>;

  ESTOC_DEVICE TmaFilter(const WindowArgument& filter, Multicast multicast)
      : filter_(filter), matrix_(filter, multicast) {}
  ESTOC_DEVICE static void prefetch_descriptor(const WindowArgument& filter) { Matrix::prefetch_descriptor(filter); }

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) {
    matrix_.seek(work, first_row);
    row_ = first_row + work.batch * filter_.group_rows;
    first_channel_ = work.batch * filter_.group_channels;
    tap_.seek(filter_.windows, work);
  }
  ESTOC_DEVICE void advance() { tap_.advance(filter_.windows); }
  [[nodiscard]] ESTOC_DEVICE u32 bytes() const { return taps * matrix_.bytes(); }

  ESTOC_DEVICE void load(Tile tile, arch::SharedAddress barrier) {
    const Windows& windows = filter_.windows;
    const int tap_h = tap_.ranges.h.first_tap + tap_.index.h * windows.h.tap_step;
    ESTOC_UNROLL
    for (int i = 0; i < taps; ++i) {
      const int tap_w = tap_.ranges.w.first_tap + (tap_.index.w + i) * windows.w.tap_step;
      // As in any matrix's map, a broadcast batch has extent 1.
      matrix_.move_to(
          {filter_.view.inner_batch_stride != 0 ? tap_w : 0, filter_.view.outer_batch_stride != 0 ? tap_h : 0}, row_,
          first_channel_ + tap_.channel());
      matrix_.load({tile.base + i * TapTile::bytes}, barrier);
    }
  }

 private:
  const WindowArgument& filter_;
  Matrix matrix_;
  int row_ = 0, first_channel_ = 0;
  TapIterator<TapTile, taps, stride_phases> tap_;
};

// An image of wgrad: windows run along K, and each of the tile's `boxes` holds a block of channels of one tap.
template <class Tile_, int boxes> class TmaIm2colK {
 public:
  using Tile = Tile_;

  ESTOC_DEVICE TmaIm2colK(const WindowArgument& image, Multicast /*multicast*/) : image_(image) {}
  ESTOC_DEVICE static void prefetch_descriptor(const WindowArgument& image) { arch::prefetch_tensor_map(image.map); }

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) {
    constexpr int box_rows = Tile::extent / boxes;
    const Windows& windows = image_.windows;
    position_ = work.k;
    boxes_ = lesser(ceil_div(image_.rows - first_row, box_rows), boxes);
    ESTOC_UNROLL
    for (int i = 0; i < boxes; ++i) {
      const TapIndex tap = Taps<false>::of(windows, 0).at(windows, first_row + i * box_rows);
      channels_[i] = work.batch * image_.group_channels + tap.channel;
      offsets_[i] = u32(tap.h * windows.h.offset_step) << 16 | u32(tap.w * windows.w.offset_step);
    }
  }
  ESTOC_DEVICE void advance() { position_ += Tile::depth; }
  [[nodiscard]] ESTOC_DEVICE u32 bytes() const { return boxes_ * box_bytes; }

  ESTOC_DEVICE void load(Tile tile, arch::SharedAddress barrier) const {
    const Pixel corner = image_.windows.corner(position_);
    ESTOC_UNROLL
    for (int i = 0; i < boxes; ++i) {
      const int at[] = {channels_[i], corner.w, corner.h, corner.image};
      const int offsets[] = {int(offsets_[i] & 0xffff), int(offsets_[i] >> 16)};
      if (i < boxes_) arch::tma_load_im2col(tile.base + i * box_bytes, image_.map, at, offsets, barrier);
    }
  }

 private:
  static constexpr int box_bytes = Tile::bytes / boxes;

  const WindowArgument& image_;
  int position_ = 0, boxes_ = 0;
  int channels_[boxes] = {};
  u32 offsets_[boxes] = {};  // H and W in one register, since the producer has few
};

}  // namespace estoc::detail
