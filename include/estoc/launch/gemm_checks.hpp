// Host only: from arrays to a validated batch of matrix products, by numpy.matmul's rules.
#pragma once

#include <cstdint>

#include <estoc/arch/target.hpp>
#include <estoc/core/overlap.hpp>
#include <estoc/launch/problem.hpp>

namespace estoc::detail {

// Batch dimensions, then M unless `a` is a vector, then N unless `b` is one.
inline Dims result_shape(const Dims& a, const Dims& b, const Dims* c) {
  if (a.size() == 0 || b.size() == 0)
    raise<ArgumentError>(a.size() == 0 ? "a" : "b",
                         " is a scalar, but a product needs at least one dimension; use alpha to scale");
  const i64 b_rows = from_end(b, 1, b[0]);
  if (from_end(a, 0, 0) != b_rows)
    raise<ArgumentError>("a ", a, " has ", from_end(a, 0, 0), " columns but b ", b, " has ", b_rows,
                         " rows; they must be equal, so check whether one needs transposing");
  const int matrix_rank = int(a.size() > 1) + int(b.size() > 1);
  const Dims addend = c != nullptr ? *c : Dims{};
  Dims shape;
  for (int back = std::max({a.size() - 2, b.size() - 2, addend.size() - matrix_rank, 0}) - 1; back >= 0; --back) {
    const i64 of_a = from_end(a, back + 2, 1), of_b = from_end(b, back + 2, 1), extent = of_a == 1 ? of_b : of_a;
    if (of_b != 1 && of_b != extent)
      raise<ArgumentError>("the batch dimensions of a ", a, " and b ", b,
                           " do not broadcast; each pair must be equal or 1");
    shape.push_back(extent == 1 ? from_end(addend, back + matrix_rank, 1) : extent);
  }
  if (a.size() > 1) shape.push_back(from_end(a, 1, 0));
  if (b.size() > 1) shape.push_back(from_end(b, 0, 0));
  for (int back = 0; back < addend.size(); ++back)
    if (from_end(addend, back, 1) != 1 && from_end(addend, back, 1) != from_end(shape, back, 1))
      raise<ArgumentError>("c ", addend, " does not broadcast against the result ", shape,
                           "; from the last, each of its dimensions must be the result's or 1");
  return shape;
}

inline void check_view(const char* name, const Tensor& tensor) {
  if (tensor.strides.size() != tensor.shape.size())
    raise<ArgumentError>(name, " has shape ", tensor.shape, " but strides ", tensor.strides,
                         "; give one stride for each dimension");
  double elements = 1, reach = 0;
  for (int i = 0; i < tensor.shape.size(); ++i) {
    if (tensor.shape[i] < 0) raise<ArgumentError>(name, " has shape ", tensor.shape, "; extents must not be negative");
    elements *= double(std::max(tensor.shape[i], 1LL));
    reach += std::abs(double(tensor.strides[i])) * double(std::max(tensor.shape[i] - 1, 0LL));
  }
  if (std::max(elements, reach) > 0x1p56)
    raise<ArgumentError>(name, " with shape ", tensor.shape, " and strides ", tensor.strides,
                         " is too large; the limit is 2^56 elements");
  if (product(tensor.shape) != 0 && tensor.data == nullptr)
    raise<ArgumentError>(name, " has a null pointer; pass its memory");
  if (reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(part_type(tensor.dtype)) != 0)
    raise<ArgumentError>(name, " starts in the middle of an element; its address must be a multiple of ",
                         size_of(part_type(tensor.dtype)));
}

inline void check_can_multiply(DType a, DType b, const char* a_name = "a", const char* b_name = "b",
                               bool takes_mixed_pairs = true) {
  if (!arch::can_multiply(a, b) && !(takes_mixed_pairs && is_mixed_pair(a, b)))
    raise<DTypeError>(a_name, " is ", name_of(a), " but ", b_name, " is ", name_of(b),
                      "; they must have one type, or be integers that differ only in sign, or both be FP8, ",
                      takes_mixed_pairs ? "or be f16 or bf16 beside an 8-bit type, " : "", "so convert one");
}

// `d_name` is what the caller's language calls the result.
inline void check_result_shape(const Tensor& d, const Dims& shape, const char* d_name) {
  if (d.shape != shape) raise<ArgumentError>(d_name, " has shape ", d.shape, " but must have the result's, ", shape);
}

// The dimensions of a result that come before M and N.
inline Dims batch_of(const Dims& result, const Tensor& a, const Tensor& b) {
  Dims batch;
  for (int i = 0; i < result.size() - int(a.shape.size() > 1) - int(b.shape.size() > 1); ++i)
    batch.push_back(result[i]);
  return batch;
}

// For arrays whose shapes are known to agree.
inline Problem as_problem(const Tensor& a, const Tensor& b, const Tensor& d, const Dims& batch) {
  const bool has_m = a.shape.size() > 1, has_n = b.shape.size() > 1;
  return {.batch = batch,
          .a = {as_matrices(a, has_m, true, batch.size())},
          .b = {as_matrices(b, true, has_n, batch.size())},
          .d = as_matrices(d, has_m, has_n, batch.size())};
}

// A product with no program, for the template, whose epilogue is a functor.
inline Problem describe_gemm(const Tensor& a, const Tensor& b, const Tensor* c, const Tensor& d, const char* d_name) {
  check_view("a", a);
  check_view("b", b);
  if (c != nullptr) check_view("c", *c);
  check_view(d_name, d);
  check_can_multiply(a.dtype, b.dtype);
  check_result_shape(d, result_shape(a.shape, b.shape, c != nullptr ? &c->shape : nullptr), d_name);
  return as_problem(a, b, d, batch_of(d.shape, a, b));
}

// Whether c, which broadcasts against d, has each element where d has it.
inline bool same_elements(const Tensor& c, const Tensor& d) {
  for (int back = 0; back < d.shape.size(); ++back) {
    const i64 extent = from_end(d.shape, back, 1);
    if (extent != from_end(c.shape, back, 1) ||
        (extent != 1 && from_end(c.strides, back, 0) != from_end(d.strides, back, 0)))
      return false;
  }
  return c.data == d.data && c.dtype == d.dtype;
}

inline void check_distinct_elements(const Tensor& d, const char* d_name) {
  if (may_overlap_itself(d))
    raise<ArgumentError>(d_name, " has strides ", d.strides,
                         " under which its elements overlap; write to an array with a place for each");
}

// An input `may_be_d` if each of its elements is read only for the element of d in the same place.
inline void check_apart(const char* name, const Tensor& input, bool may_be_d, const Tensor& d, const char* d_name) {
  if ((may_be_d && same_elements(input, d)) || !may_overlap(input, d)) return;
  if (may_be_d)
    raise<ArgumentError>(d_name, " overlaps ", name, " without being the same view; use exactly ", name,
                         ", or separate memory");
  raise<ArgumentError>(d_name, " overlaps ", name, ", which is read while it is written; use separate memory");
}

// `c` is null unless it is read.
inline void check_overlap(const Tensor& a, const Tensor& b, const Tensor* c, const Tensor& d, const char* d_name) {
  check_distinct_elements(d, d_name);
  check_apart("a", a, false, d, d_name);
  check_apart("b", b, false, d, d_name);
  if (c != nullptr) check_apart("c", *c, true, d, d_name);
}

}  // namespace estoc::detail
