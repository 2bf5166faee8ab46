#include "device/cpu/quantize_rows.hpp"

#include <estoc/epilogue/reductions.hpp>

#include "device/cpu/method.hpp"
#include "device/cpu/strided.hpp"

namespace estoc::detail::cpu {
namespace {

template <class T, class Q>
void quantize_row(const Strided& from, const Strided& to, const Strided& scales, i64 row, i64 columns, i64 length) {
  for (i64 first = 0; first < std::max(columns, 1LL); first += length) {
    const i64 end = std::min(first + length, columns);
    float amax = 0;
    for (i64 j = first; j < end; ++j) amax = arch::math::maximum(amax, std::abs(float(*from.at<const T>(row, j))));
    const float scale = *scales.at<float>(row, first / length) = scale_for<Q>(amax);
    for (i64 j = first; j < end; ++j) *to.at<Q>(row, j) = convert<Q>(float(*from.at<const T>(row, j)) / scale);
  }
}

template <class T> auto quantizer_to(DType type) {
  return type == DType::e4m3   ? quantize_row<T, e4m3>
         : type == DType::e5m2 ? quantize_row<T, e5m2>
                               : quantize_row<T, s8>;
}

}  // namespace

void quantize_rows(const MatrixBatch& from, const MatrixBatch& to, const MatrixBatch& scales, const Dims& batch,
                   i64 rows, i64 block_length) {
  const auto quantize = from.dtype == DType::f16    ? quantizer_to<f16>(to.dtype)
                        : from.dtype == DType::bf16 ? quantizer_to<bf16>(to.dtype)
                                                    : quantizer_to<float>(to.dtype);
  const i64 all_rows = product(batch) * rows;
  parallel_for(all_rows, workers_for(double(all_rows) * double(from.columns) / (1 << 15)),
               [&](const Worker& /*worker*/, i64 index) {
                 const auto matrix = [&](const MatrixBatch& array) {
                   return select(array, batch, index / rows, false);
                 };
                 quantize(matrix(from), matrix(to), matrix(scales), index % rows, from.columns, block_length);
               });
}

}  // namespace estoc::detail::cpu
