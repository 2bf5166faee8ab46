// Host only: the driver's rules for tensor maps, and the call that encodes one.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include <estoc/arch/types.hpp>
#include <estoc/core/error.hpp>

namespace estoc::detail {

inline void check_tensor_map(const arch::TensorMapSpec& spec) {
  const auto require = [](bool holds, const char* rule) {
    if (!holds) raise<ArgumentError>("a tensor map is refused: ", rule);
  };
  require(spec.rank >= 1 && spec.rank <= 5, "its rank must be 1 to 5");
  require(spec.element_bytes <= 8 && std::has_single_bit(u32(spec.element_bytes)), "elements have 1, 2, 4 or 8 bytes");
  require(!spec.round_to_tf32 || spec.element_bytes == 4, "only elements of 4 bytes can be rounded to tf32");
  require(!spec.adds_floats || spec.element_bytes == 4, "only elements of 4 bytes can be added as floats");
  require(reinterpret_cast<std::uintptr_t>(spec.data) % 16 == 0, "its address must be a multiple of 16");
  for (int i = 0; i < spec.rank; ++i) {
    require(spec.extents[i] >= 1 && spec.extents[i] <= 1ULL << 32, "each extent must be 1 to 2^32");
    if (i == 0 || !spec.is_im2col())
      require(spec.box[i] >= 1 && spec.box[i] <= 256, "each side of its box must be 1 to 256");
    if (i > 0)
      require(spec.byte_strides[i - 1] % 16 == 0 && spec.byte_strides[i - 1] < 1ULL << 40,
              "each stride must be a multiple of 16 bytes, below 2^40");
  }
  if (spec.is_im2col())
    require(spec.rank >= 4 && spec.box[1] >= 1 && spec.box[1] <= 1024,
            "im2col needs rank 4 or 5, and 1 to 1024 pixels");
  for (int i = 0, axes = spec.rank - 2; spec.is_im2col() && i < axes; ++i) {
    const arch::Im2colWalk& walk = spec.im2col;
    require(walk.stride[i] >= 1 && walk.stride[i] <= walk.max_stride, "an im2col stride must be 1 to 8");
    require(walk.is_corner(walk.lower[i], axes) && walk.is_corner(walk.upper[i], axes),
            "at rank 5 an im2col corner must be -16 to 15");
    require(walk.lower[i] < i64(spec.extents[i + 1]) + walk.upper[i], "an im2col walk must have a position");
  }
  const u32 inner_bytes = spec.box[0] * spec.element_bytes;
  require(inner_bytes % 16 == 0, "the inner side of its box must be a multiple of 16 bytes");
  require(spec.swizzle == arch::Swizzle::none || inner_bytes <= u32(spec.swizzle),
          "the inner side of its box must not be wider than its swizzle");
}

// cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col, with their enumerations as integers.
using EncodeTiled = int (*)(void* map, int type, u32 rank, const void* data, const u64* extents, const u64* strides,
                            const u32* box, const u32* element_strides, int interleave, int swizzle, int l2_promotion,
                            int fill);
using EncodeIm2col = int (*)(void* map, int type, u32 rank, const void* data, const u64* extents, const u64* strides,
                             const int* lower, const int* upper, u32 channels, u32 pixels, const u32* element_strides,
                             int interleave, int swizzle, int l2_promotion, int fill);

inline arch::TensorMap encode_tensor_map(EncodeTiled tiled, EncodeIm2col im2col, const arch::TensorMapSpec& spec) {
  const arch::Im2colWalk& walk = spec.im2col;
  u32 element_strides[] = {1, 1, 1, 1, 1};
  int lower[3] = {}, upper[3] = {};
  for (int i = 0; spec.is_im2col() && i < std::min(spec.rank - 2, 3); ++i) element_strides[i + 1] = walk.stride[i];
  std::ranges::copy(walk.lower, lower);
  std::ranges::copy(walk.upper, upper);
  constexpr int promote_128_bytes = 2, f32_type = 7, tf32_type = 11, no_such_type = -1;
  const int bytes = spec.element_bytes;
  const int unsigned_type = bytes == 1 ? 0 : bytes == 2 ? 1 : bytes == 4 ? 2 : bytes == 8 ? 4 : no_such_type;
  const int float_type = bytes != 4 ? no_such_type : spec.round_to_tf32 ? tf32_type : f32_type;
  const int type = spec.round_to_tf32 || spec.adds_floats ? float_type : unsigned_type;
  alignas(128) arch::TensorMap map{};
  const int swizzle = std::countr_zero(u32(spec.swizzle) / 16);
  const int status = spec.is_im2col()
                         ? im2col(&map, type, spec.rank, spec.data, spec.extents, spec.byte_strides, lower, upper,
                                  spec.box[0], spec.box[1], element_strides, 0, swizzle, promote_128_bytes, 0)
                         : tiled(&map, type, spec.rank, spec.data, spec.extents, spec.byte_strides, spec.box,
                                 element_strides, 0, swizzle, promote_128_bytes, 0);
  if (status == 0) return map;
  check_tensor_map(spec);  // the driver gives no reason
  raise<DeviceError>("the CUDA driver refused a tensor map with error ", status);
}

}  // namespace estoc::detail
