// Hopper's loaders for a convolution: TMA im2col for images, and tiled TMA for the filter.
#pragma once

#include <estoc/operand/tma_matrix.hpp>
#include <estoc/operand/windows.hpp>

namespace estoc::detail {

// The tiles of several taps, `step` bytes apart, seen as one tile of `taps` times the K. Of each, only the first
// `tap_k` are used.
template <class TapTile, int tap_k, int taps, int step> struct TileOfTaps {
  using Element = typename TapTile::Element;
  static constexpr arch::Major major = TapTile::major;
  static constexpr int extent = TapTile::extent, depth = taps * tap_k;
  static constexpr int bytes = round_up(TapTile::bytes + (taps - 1) * step, 1024);

  arch::SharedAddress base;

  ESTOC_DEVICE static constexpr u32 offset(u32 mn, u32 k) { return TapTile::offset(mn, k); }
  ESTOC_DEVICE u64 descriptor(u32 mn, u32 k) const { return TapTile{base}.descriptor(mn, k % tap_k, k / tap_k * step); }
};

// Tap reuse in wgrad, where the taps lie along N: each box of 32 or 64 columns starts one pixel after the box before
// it.
template <class T, int extent_> struct ShiftedBoxes {
  using Element = T;
  static constexpr arch::Major major = arch::Major::mn;
  static constexpr int depth = 64, extent = extent_, bytes = 128 * (depth + halo_pixels);
  static constexpr int pixel_bytes = extent / reused_taps * sizeof(T);

  arch::SharedAddress base;

  ESTOC_DEVICE u64 descriptor(u32 /*mn*/, u32 k) const {
    return advanced(arch::matrix_descriptor(base, pixel_bytes, 8 * pixel_bytes, arch::Swizzle(pixel_bytes)),
                    pixel_bytes * k);
  }
};

template <int rank>
ESTOC_DEVICE void load_windows(arch::SharedAddress to, const arch::TensorMap& map, int channel, Pixel corner,
                               Pixel offset, arch::SharedAddress barrier) {
  if constexpr (rank == 2)
    arch::tma_load_im2col<2>(to, map, {channel, corner.w, corner.h, corner.image}, {offset.w, offset.h}, barrier);
  else
    arch::tma_load_im2col<3>(to, map, {channel, corner.w, corner.h, corner.d, corner.image},
                             {offset.w, offset.h, offset.d}, barrier);
}

// The current tap and channel along K. With several `taps` in a stage, `index.channel` counts `taps` for each channel.
template <ConvSpec conv, int tap_k, int taps> struct TapIterator {
  Taps<conv.rank, conv.stride_phases> ranges{};
  TapIndex index{};

  ESTOC_DEVICE void seek(const Windows& windows, const WorkTile& work) {
    ranges = ranges.of(windows, work.stride_phase);
    index = work.k == 0 ? TapIndex{} : ranges.at(windows, work.k);
  }
  ESTOC_DEVICE void advance(const Windows& windows) { ranges.advance(windows, index, taps * tap_k); }
  [[nodiscard]] ESTOC_DEVICE int channel() const { return int(u32(index.channel) / taps); }
};

// The image of fprop and dgrad: a row for each window, and taps and channels along K.
template <class TapTile, ConvSpec conv, int tap_k, int taps> class TmaIm2col {
 public:
  using Tile = TileOfTaps<TapTile, tap_k, taps, 128>;

  ESTOC_DEVICE TmaIm2col(const WindowArgument& image, Multicast /*multicast*/) : image_(image) {}
  ESTOC_DEVICE static void prefetch_descriptor(const WindowArgument& image) { arch::prefetch_tensor_map(image.map); }

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) {
    corner_ = image_.windows.corner<conv.rank>(first_row);
    first_channel_ = work.batch * image_.group_channels;
    tap_.seek(image_.windows, work);
  }
  ESTOC_DEVICE void advance() { tap_.advance(image_.windows); }
  [[nodiscard]] ESTOC_DEVICE u32 bytes() const { return Tile::bytes / TapTile::depth * tap_k; }

  ESTOC_DEVICE void load(Tile tile, arch::SharedAddress barrier) const {
    const Pixel offset = displaced(tap_.ranges.first_offset(), tap_.ranges.offset(image_.windows, tap_.index));
    load_windows<conv.rank>(tile.base, image_.map, first_channel_ + lesser(tap_.channel(), image_.last_channel),
                            corner_, offset, barrier);
  }

 private:
  const WindowArgument& image_;
  Pixel corner_{};
  int first_channel_ = 0;
  TapIterator<conv, tap_k, taps> tap_;
};

// The filter of fprop and dgrad: a matrix for each tap.
template <class TapTile, ConvSpec conv, int tap_k, int taps> class TmaFilter {
  using Matrix = TmaMatrix<TapTile, true, tap_k>;

 public:
  using Tile = TileOfTaps<TapTile, tap_k, taps, TapTile::bytes>;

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
    const FilterTap first = tap_.ranges.in_filter(filter_.windows, tap_.index);
    ESTOC_UNROLL
    for (int i = 0; i < taps; ++i) {
      matrix_.move_to(filter_.map_batch(first.row, first.w + i * filter_.windows.w.tap_step), row_,
                      first_channel_ + tap_.channel());
      matrix_.load({tile.base + i * TapTile::bytes}, barrier);
    }
  }

 private:
  const WindowArgument& filter_;
  Matrix matrix_;
  int row_ = 0, first_channel_ = 0;
  TapIterator<conv, tap_k, taps> tap_;
};

// An image of wgrad: windows run along K, and each of the tile's `boxes` holds a block of channels of one tap.
template <class Tile_, int rank, int boxes> class TmaIm2colK {
 public:
  using Tile = Tile_;

  ESTOC_DEVICE TmaIm2colK(const WindowArgument& image, Multicast /*multicast*/) : image_(image) {}
  ESTOC_DEVICE static void prefetch_descriptor(const WindowArgument& image) { arch::prefetch_tensor_map(image.map); }

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) {
    constexpr int box_rows = Tile::extent / boxes;
    const Windows& windows = image_.windows;
    const auto taps = Taps<rank, false>::of(windows, 0);
    position_ = work.k;
    boxes_ = lesser(ceil_div(image_.rows - first_row, box_rows), boxes);
    ESTOC_UNROLL
    for (int i = 0; i < boxes; ++i) {
      const TapIndex tap = taps.at(windows, first_row + i * box_rows);
      const Pixel offset = taps.offset(windows, tap);
      channels_[i] = work.batch * image_.group_channels + tap.channel;
      offsets_[i] = u32(offset.h) << 16 | u32(offset.d) << 8 | u32(offset.w);
    }
  }
  ESTOC_DEVICE void advance() { position_ += Tile::depth; }
  [[nodiscard]] ESTOC_DEVICE u32 bytes() const { return boxes_ * image_.box_bytes; }

  ESTOC_DEVICE void load(Tile tile, arch::SharedAddress barrier) const {
    const Pixel corner = image_.windows.corner<rank>(position_);
    ESTOC_UNROLL
    for (int i = 0; i < boxes; ++i) {
      const Pixel offset{0, int(offsets_[i] >> 16), int(offsets_[i] & (rank == 2 ? 0xffff : 0xff)),
                         int(offsets_[i] >> 8 & 0xff)};
      if (i < boxes_)
        load_windows<rank>(tile.base + i * (Tile::bytes / boxes), image_.map, channels_[i], corner, offset, barrier);
    }
  }

 private:
  const WindowArgument& image_;
  int position_ = 0, boxes_ = 0;
  int channels_[boxes] = {};
  u32 offsets_[boxes] = {};  // all axes in one register, since the producer has few
};

// An image of wgrad that is stored channels-first: a K-major matrix for each image, with `k_per_tap` as its padded K.
template <class Tile_> class TmaChannelsFirst {
  using Matrix = TmaMatrix<Tile_, true>;

 public:
  using Tile = Tile_;

  ESTOC_DEVICE TmaChannelsFirst(const WindowArgument& images, Multicast multicast)
      : images_(images), matrix_(images, multicast) {}
  ESTOC_DEVICE static void prefetch_descriptor(const WindowArgument& images) { Matrix::prefetch_descriptor(images); }

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) {
    matrix_.seek(work, first_row);
    row_ = first_row + work.batch * images_.group_rows;
    k_ = work.k;
  }
  ESTOC_DEVICE void advance() { k_ += Tile::depth; }
  [[nodiscard]] ESTOC_DEVICE u32 bytes() const { return matrix_.bytes(); }

  ESTOC_DEVICE void load(Tile tile, arch::SharedAddress barrier) {
    const auto [image, pixel] = images_.windows.k_per_tap.divide(k_);
    matrix_.move_to(images_.map_batch(int(image), 0), row_, int(pixel));
    matrix_.load(tile, barrier);
  }

 private:
  const WindowArgument& images_;
  Matrix matrix_;
  int row_ = 0, k_ = 0;
};

}  // namespace estoc::detail
