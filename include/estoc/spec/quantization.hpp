// Host only: how a caller describes a quantized weight, apart from its bytes.
#pragma once

#include <numeric>
#include <optional>

#include <estoc/core/error.hpp>
#include <estoc/core/packing.hpp>

namespace estoc {

// `quantize` and `pack` in host/quantize.hpp make one, and so does `sparsify`.
struct Quantization {
  WeightFormat format = WeightFormat::int4;
  i64 k = 0, n = 0;
  i64 group_size = 0;  // the rows that share a scale, as stored; 0 if each column has only one
  DType scale_type = DType::f32;
  bool has_zero_points = false;
  i64 reordered_k = 0;  // if the rows are stored in another order: how many there are, with the padding
  bool operator==(const Quantization&) const = default;

  [[nodiscard]] i64 stored_k() const { return reordered_k != 0 ? reordered_k : k; }
};

namespace detail {

inline bool is_sparse(const std::optional<Quantization>& weight) {
  return weight && Packing{.format = weight->format}.is_sparse();
}

inline Packing packing_of(const Quantization& weight) {
  const i64 largest_group = is_sparse(weight) ? packed_k : 128;
  return {.exists = true,
          .format = weight.format,
          .group = int(std::gcd(weight.group_size, largest_group)),
          .has_scales = weight.group_size != 0,
          .scale_type = weight.scale_type,
          .has_zero_points = weight.has_zero_points};
}

// As in int4_g128_f16_zeros, for kernels' names and the tuning file.
inline std::string packing_name(const Packing& packing) {
  const bool has_groups = packing.has_scales;
  return text(name_of(packing.format), has_groups ? text("_g", packing.group) : "",
              has_groups && !packing.is_fp4() ? text('_', name_of(packing.scale_type)) : "",
              packing.has_zero_points ? "_zeros" : "");
}

}  // namespace detail
}  // namespace estoc
