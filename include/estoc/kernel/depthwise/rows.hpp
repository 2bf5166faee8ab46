// How a thread of the depthwise kernel loads and stores its part of an image's rows.
#pragma once

#include <estoc/kernel/depthwise/arguments.hpp>
#include <estoc/kernel/depthwise/layout.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// Pixels `first` to `last` of each row, counted from a corner that goes down the image. One access takes `channels` of
// one pixel, or else `vector` pixels, as in StencilSpec.
template <class T, int channels, int vector, int first, int last> class Rows {
  static constexpr int pixels = greater(vector, 1), first_access = floor_div(first, pixels);
  static constexpr int accesses = floor_div(last, pixels) - first_access + 1;

  // The first and the last access are no wider than they need be.
  ESTOC_HOST_DEVICE static constexpr int narrowed(int needed) {
    int count = pixels;
    while (accesses > 1 && count >= 2 * needed) count /= 2;
    return count;
  }
  static constexpr int head = narrowed((first_access + 1) * pixels - first);
  static constexpr int tail = narrowed(last - floor_div(last, pixels) * pixels + 1);

  ESTOC_DEVICE static constexpr int start_of(int access) {
    return (first_access + access) * pixels + (access == 0 ? pixels - head : 0);
  }

  // As words, since unpacking the elements would wait for the load.
  using Words = Vector<u32, ceil_div<int>(sizeof(T) * channels * pixels, 4)>;

 public:
  struct Loaded {
    Words words[accesses];

    template <class Acc> [[nodiscard]] ESTOC_DEVICE Acc at(int pixel, int channel) const {
      const int access = floor_div(pixel, pixels) - first_access;
      const auto elements = reinterpret_bits<Vector<T, sizeof(Words) / sizeof(T)>>(words[access]);
      return widened<Acc>(elements.values[(pixel - start_of(access)) * channels + channel]);
    }
  };

  Rows() = default;
  // With a `width` of 0, no pixel is inside.
  ESTOC_DEVICE Rows(const DepthwiseImage& image, T* corner, int w, int width) : image_(&image), corner_(corner) {
    ESTOC_UNROLL
    for (int i = 0; i < accesses; ++i) inside_[i / 32] |= u32(u32(w + start_of(i)) < u32(width)) << i % 32;
  }

  ESTOC_DEVICE void advance(int rows) { corner_ += rows * image_->row_stride; }

  // Zeros outside the image, and unless the row `exists`. Only pixels for which is_read(pixel) holds are sure to load.
  [[nodiscard]] ESTOC_DEVICE Loaded load(int row, bool exists, auto is_read) const {
    Loaded loaded{};
    ESTOC_UNROLL
    for (int i = 0; i < accesses; ++i) {
      if (pixels == 1 && !is_read(first + i)) continue;
      const bool inside = is_inside(i, exists);
      loaded.words[i] = i == 0              ? load_pixels<head>(inside, address(row, i))
                        : i == accesses - 1 ? load_pixels<tail>(inside, address(row, i))
                                            : load_pixels<pixels>(inside, address(row, i));
    }
    return loaded;
  }

  template <class Result> ESTOC_DEVICE void store(int row, const Result (&results)[accesses * pixels][channels]) const {
    ESTOC_UNROLL
    for (int i = 0; i < accesses; ++i) {
      Result values[pixels * channels];
      ESTOC_UNROLL
      for (int k = 0; k < pixels * channels; ++k) values[k] = results[i * pixels + k / channels][k % channels];
      arch::store_if(is_inside(i, true), reinterpret_cast<Vector<T, pixels * channels>*>(address(row, i)),
                     converted(values));
    }
  }

 private:
  // The instruction that rounds a pair is also the cheapest way to round one value.
  template <class Result, int count> ESTOC_DEVICE static Vector<T, count> converted(const Result (&values)[count]) {
    if constexpr (count == 1) {
      const Result pair[2] = {values[0], 0};
      return {rounded<T>(pair).values[0]};
    } else {
      return rounded<T>(values);
    }
  }

  [[nodiscard]] ESTOC_DEVICE bool is_inside(int access, bool row_exists) const {
    return ((row_exists ? inside_[access / 32] : 0) >> access % 32 & 1) != 0;
  }

  [[nodiscard]] ESTOC_DEVICE T* address(int row, int access) const {
    return corner_ + row * image_->row_stride + start_of(access) * (vector != 0 ? 1 : image_->pixel_stride);
  }

  template <int count> ESTOC_DEVICE static Words load_pixels(bool inside, const T* from) {
    constexpr int bytes = sizeof(T) * channels * count;
    using Word = Conditional<bytes == 1, u8, Conditional<bytes == 2, u16, u32>>;
    constexpr int length = bytes / sizeof(Word);
    const auto loaded = arch::load_if(inside, reinterpret_cast<const Vector<Word, length>*>(from));
    Words words{};
    ESTOC_UNROLL
    for (int i = 0; i < length; ++i) words.values[i] = loaded.values[i];
    return words;
  }

  const DepthwiseImage* image_ = nullptr;
  T* corner_ = nullptr;
  u32 inside_[ceil_div(accesses, 32)] = {};  // a bit for each access
};

}  // namespace estoc::detail
