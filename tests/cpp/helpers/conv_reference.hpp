// Convolution by its definition.
#pragma once

#include <estoc/spec/conv_parameters.hpp>
#include <estoc/spec/conv_shape.hpp>

#include "support.hpp"

namespace estoc::test {

using Index = std::array<i64, 4>;  // in the order of NCHW
inline constexpr ConvPass passes[] = {ConvPass::fprop, ConvPass::dgrad, ConvPass::wgrad};

template <class Visit> void for_each_index(const Index& extents, Visit visit) {
  for (i64 n = 0; n < extents[0]; ++n)
    for (i64 c = 0; c < extents[1]; ++c)
      for (i64 h = 0; h < extents[2]; ++h)
        for (i64 w = 0; w < extents[3]; ++w) visit(Index{n, c, h, w});
}

enum class Storage { channels_last, channels_first, with_gaps };

template <class T> struct ConvArray {
  Index extents, strides{};
  std::vector<T> values;

  ConvArray(const Index& nchw, Storage storage, unsigned seed) : extents(nchw) {
    i64 size = 1;
    for (const int i : storage == Storage::channels_first ? std::array{3, 2, 1, 0} : std::array{1, 3, 2, 0}) {
      strides[i] = size;
      size = size * extents[i] + int(storage == Storage::with_gaps);
    }
    values = random_integers<T>(size, seed);
  }

  T& operator[](const Index& at) {
    i64 offset = 0;
    for (int i = 0; i < 4; ++i) offset += extents[i] == 1 ? 0 : at[i] * strides[i];
    return values[offset];
  }

  [[nodiscard]] Tensor in(ConvLayout layout = ConvLayout::nchw) const {
    const auto ordered = [&](const Index& x) {
      return layout == ConvLayout::nchw ? Dims{x[0], x[1], x[2], x[3]} : Dims{x[0], x[2], x[3], x[1]};
    };
    return {values.data(), dtype_of<T>, ordered(extents), ordered(strides)};
  }
};

struct ConvCase {
  Index x, w;
  HeightWidth stride = 1, padding = 0, dilation = 1;
  i64 groups = 1;
  Storage storage = Storage::channels_last, result_storage = storage;
  ConvLayout layout = ConvLayout::nchw;

  [[nodiscard]] Index y() const {
    return {x[0], w[0], (x[2] + 2 * padding.height - (w[2] - 1) * dilation.height - 1) / stride.height + 1,
            (x[3] + 2 * padding.width - (w[3] - 1) * dilation.width - 1) / stride.width + 1};
  }

  // Calls visit(in x, in w, in y) for each multiplication of the forward pass.
  template <class Visit> void for_each_term(Visit visit) const {
    for_each_index(y(), [&](const Index& output) {
      for_each_index({1, w[1], w[2], w[3]}, [&](const Index& tap) {
        const i64 row = output[2] * stride.height - padding.height + tap[2] * dilation.height;
        const i64 column = output[3] * stride.width - padding.width + tap[3] * dilation.width;
        if (row >= 0 && row < x[2] && column >= 0 && column < x[3])
          visit(Index{output[0], output[1] / (w[0] / groups) * w[1] + tap[1], row, column},
                Index{output[1], tap[1], tap[2], tap[3]}, output);
      });
    });
  }

  // The extents of a pass's two inputs and its result.
  [[nodiscard]] std::array<Index, 3> arrays_of(ConvPass pass) const {
    if (pass == ConvPass::fprop) return {x, w, y()};
    return pass == ConvPass::dgrad ? std::array{y(), w, x} : std::array{y(), x, w};
  }

  // Leaves any gaps in `result` as they are.
  template <class T> void convolve(ConvPass pass, ConvArray<T>& a, ConvArray<T>& b, ConvArray<double>& result) const {
    const bool fprop = pass == ConvPass::fprop, wgrad = pass == ConvPass::wgrad;
    for_each_index(result.extents, [&](const Index& at) { result[at] = 0; });
    for_each_term([&](const Index& in_x, const Index& in_w, const Index& in_y) {
      result[fprop ? in_y : wgrad ? in_w : in_x] += double(a[fprop ? in_x : in_y]) * double(b[wgrad ? in_x : in_w]);
    });
  }
};

}  // namespace estoc::test
