// A convolution of one to three axes by its definition, over dense channels-last arrays.
#pragma once

#include "conv_reference.hpp"

namespace estoc::test {

struct LayerAxis {
  i64 size = 1, taps = 1, before = 0, after = 0, stride = 1, dilation = 1;

  [[nodiscard]] i64 outputs() const { return (before + size + after - (taps - 1) * dilation - 1) / stride + 1; }
};

// One of fewer axes leaves out the first ones.
struct Layer {
  i64 images, channels, filters, groups;  // channels and filters of all the groups
  LayerAxis d{}, h{}, w{};

  // Of x, w and y, with three axes.
  [[nodiscard]] std::array<Dims, 3> extents() const {
    return {Dims{images, d.size, h.size, w.size, channels}, Dims{filters, d.taps, h.taps, w.taps, channels / groups},
            Dims{images, d.outputs(), h.outputs(), w.outputs(), filters}};
  }

  // Calls visit with the offsets in x, w and y of each multiplication of the forward pass.
  template <class Visit> void for_each_term(Visit visit) const {
    const i64 width = channels / groups, taps = d.taps * h.taps * w.taps;
    for_each_index({images, d.outputs(), h.outputs(), w.outputs()}, [&, pixel = 0LL](const Index& output) mutable {
      for_each_index({1, d.taps, h.taps, w.taps}, [&, tap = 0LL](const Index& at) mutable {
        i64 read = output[0];
        bool inside = true;
        for (int i = 1; const LayerAxis& axis : {d, h, w}) {
          const i64 index = output[i] * axis.stride - axis.before + at[i] * axis.dilation;
          inside = inside && index >= 0 && index < axis.size;
          read = read * axis.size + index;
          ++i;
        }
        for (i64 k = 0; inside && k < filters; ++k)
          for (i64 c = 0; c < width; ++c)
            visit(std::array{read * channels + k / (filters / groups) * width + c, (k * taps + tap) * width + c,
                             pixel * filters + k});
        ++tap;
      });
      ++pixel;
    });
  }
};

}  // namespace estoc::test
