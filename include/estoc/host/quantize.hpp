// Quantized and sparse weights from plain C++. They are made on the host, and their bytes can be copied to any device.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <estoc/core/tensor.hpp>
#include <estoc/spec/quantization.hpp>

namespace estoc {

// To multiply by one, pass its bytes as a GemmCall's `b`, and set the call's `quantization`.
struct QuantizedWeight {
  Quantization quantization;
  Dims shape;  // of the bytes: (bytes,), or (G, bytes) for G matrices
  std::vector<u8> bytes;

  // The bytes as an array, here or in a copy of them that starts at a multiple of 16.
  [[nodiscard]] Tensor view(const void* copy = nullptr) const {
    return {copy != nullptr ? copy : bytes.data(), DType::u8, shape, shape.size() == 1 ? Dims{1} : Dims{shape[1], 1}};
  }
};

struct QuantizeOptions {
  // The rows that share a scale: 16 or more, or -1 for all. Default: 128 for int4, 64 for nf4, all for int8 and fp8,
  // and the format's own for mxfp4 and nvfp4.
  std::optional<i64> group_size{};
  bool zero_point = false;  // for int4 and int8
};

// Rounds each element of b to the nearest that the format has. b is (K, N) or (G, K, N), of finite f16, bf16, f32 or
// f64, on the host.
QuantizedWeight quantize(const Tensor& b, WeightFormat format, const QuantizeOptions& options = {});

// Weights that are already quantized: (value of the code - zero point) * (scale * column scale). The arrays are on the
// host, with any strides. Each may have a first dimension G, if `codes` has.
struct WeightParts {
  WeightFormat format = WeightFormat::int4;
  Tensor codes{};   // u8 (K, N), one in each byte. Integers are unsigned
  Tensor scales{};  // (groups, N): e8m0 for mxfp4, e4m3 for nvfp4, and otherwise f16, bf16, f32 or e8m0
  i64 group_size = 0;
  std::optional<Tensor> zero_points{};    // u8 (groups, N), for integers. Default: 8 or 128
  std::optional<Tensor> column_scales{};  // f64 (1, N)
  std::optional<Tensor> row_groups{};     // s32 (K, 1), the group of each row, in place of `group_size`
};

QuantizedWeight pack(const WeightParts& parts);

// Packs a b that has at most two nonzeros in each four along K. Another pattern is an error, unless `prune` keeps the
// two of the largest magnitude. b is (K, N) or (G, K, N), of f16, bf16, e4m3, e5m2 or s8, on the host.
QuantizedWeight sparsify(const Tensor& b, bool prune = false);

// Writes the weights to d, which is (K, N) or (G, K, N), of f16, bf16 or f32. A column-major d is fastest. `device` and
// `stream` are as in `gemm`.
void dequantize(const Tensor& bytes, const Quantization& quantization, const Tensor& d, std::string_view device = {},
                void* stream = nullptr);

// q = x / scale, rounded to e4m3, e5m2 or s8, where each `block` columns of a row have the f32 scale that takes their
// largest magnitude to the type's largest. A block of 0 is the whole row. x is (..., K), of f16, bf16 or f32, and
// `scales` is (..., 1) or (..., ceil(K / block)).
void quantize_rows(Tensor x, Tensor q, Tensor scales, i64 block = 0, std::string_view device = {},
                   void* stream = nullptr);

}  // namespace estoc
