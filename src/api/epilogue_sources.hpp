// The arrays of a call besides a, b and d, checked and seen as matrices with the problem's batch dimensions.
#pragma once

#include <span>

#include <estoc/launch/gemm_checks.hpp>

#include "api/validation.hpp"

namespace estoc::detail {

// All but block scales have strides of 0 where they are broadcast, and are read at the coordinates of a * b.
class EpilogueSources {
 public:
  struct ScaleArray {
    MatrixBatch matrix;
    int block_width;  // the rows of a, or columns of b, that share a block scale; 0 for other scales
  };

  EpilogueSources(const GemmCall& call, const CallShape& shape, const Problem& problem)
      : call_(call),
        shape_(shape),
        m_(call.rows ? call.a.shape[0] : problem.m()),
        n_(problem.n() * (split_of(call) != Split::none ? 2 : 1)),
        k_(shape.conv ? problem.k() : problem.a.columns) {}

  [[nodiscard]] MatrixBatch c() const { return like_result(*call_.c); }
  [[nodiscard]] MatrixBatch bias() const;
  // Those within a quantized b.
  [[nodiscard]] static MatrixBatch column_scales(const MatrixBatch& weights);
  [[nodiscard]] ScaleArray scale_a(const Tensor& array) const;
  [[nodiscard]] ScaleArray scale_b(const Tensor& array) const;
  [[nodiscard]] MatrixBatch scale_d(const Tensor& array) const;
  [[nodiscard]] MatrixBatch traced(const std::string& name, const Tensor& array, Part part) const;
  // For `row` or `column`; see `index_origin`.
  [[nodiscard]] MatrixBatch index(Operation operation, Part part) const;
  [[nodiscard]] MatrixBatch like_result(const Tensor& array) const;

 private:
  struct ScaleShape {
    Dims shape;
    int block_width;
  };

  [[nodiscard]] MatrixBatch matrices(const char* name, const Tensor& array) const;
  [[nodiscard]] ScaleArray scale(const char* name, const Tensor& array, std::span<const ScaleShape> allowed) const;
  [[nodiscard]] MatrixBatch along_channels(const Tensor& array) const;
  void check_blocks_allowed(const char* name, const Tensor& array, const Dims& vector_shape, int width) const;
  void check_unambiguous(const Tensor& scale_b) const;

  const GemmCall& call_;
  const CallShape& shape_;
  i64 m_, n_, k_;  // a's own rows, and the product's columns and K
};

}  // namespace estoc::detail
