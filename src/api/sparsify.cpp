// estoc::sparsify: keeps two of each four weights along K, and records their places.
#include <atomic>
#include <cmath>

#include <estoc/launch/gemm_checks.hpp>

#include "api/weight_packing.hpp"
#include "device/cpu/thread_pool.hpp"

namespace estoc {
namespace detail {
namespace {

WeightFormat sparse_format(DType type) {
  for (auto format = WeightFormat::sparse_f16; *name_of(format) != 0; format = WeightFormat(int(format) + 1))
    if (Packing{.format = format}.code_type() == type) return format;
  raise<DTypeError>("b is ", name_of(type), ", but a sparse weight must be f16, bf16, e4m3, e5m2 or s8; convert it");
}

// Stores the two largest of the four weights from `k` on, and says whether the others are zeros. Among equals it keeps
// the first, and NaN counts as the largest.
template <class T> bool store_two_of_four(const PackedMatrix& matrix, i64 n, i64 k, const std::array<T, 4>& four) {
  std::array<float, 4> sizes{};
  std::ranges::transform(four, sizes.begin(), [](T x) { return std::isnan(float(x)) ? INFINITY : std::abs(float(x)); });
  const auto take_largest = [&] {
    const auto largest = std::ranges::max_element(sizes);
    *largest = -1;
    return u32(largest - sizes.begin());
  };
  const auto [first, second] = std::minmax({take_largest(), take_largest()});
  T* const kept = reinterpret_cast<T*>(matrix.kept(n, k));
  kept[0] = four[first];
  kept[1] = four[second];
  matrix.metadata(n, k) |= ((first | second << 2) ^ first_two_kept % 16) << matrix.packing.metadata_bit(n, k) % 32;
  return std::ranges::max(sizes) == 0;
}

template <class T> void pack_sparse(const MatrixBatch& b, bool prune, QuantizedWeight& result) {
  const Quantization& weight = result.quantization;
  const PackedSections sections = sections_of(weight);
  const i64 tasks = from_end(result.shape, 1, 1) * sections.row_blocks;
  std::atomic<i64> dense_group = -1;  // any one, as an index into (G, N, K)
  cpu::parallel_for(tasks, int(std::clamp<i64>(tasks, 1, cpu::thread_count())), [&](const cpu::Worker&, i64 task) {
    const i64 index = task / sections.row_blocks, first = task % sections.row_blocks * packed_rows;
    const PackedMatrix matrix = packed_matrix(result.bytes.data() + index * sections.bytes, weight);
    const T* const from = reinterpret_cast<const T*>(b.data) + index * b.batch_strides[0];
    for (i64 k = 0; k < weight.k && dense_group < 0; k += 4)
      for (i64 n = first; n < std::min(first + packed_rows, weight.n); ++n) {
        std::array<T, 4> four{};
        for (i64 i = 0; i < std::min(4LL, weight.k - k); ++i)
          four[i] = from[(k + i) * b.row_stride + n * b.column_stride];
        if (!store_two_of_four(matrix, n, k, four) && !prune) dense_group = (index * weight.n + n) * weight.k + k;
      }
  });
  if (dense_group < 0) return;
  const i64 k = dense_group % weight.k, column = dense_group / weight.k;
  raise<ArgumentError>("b[", result.shape.size() > 1 ? text(column / weight.n, ", ") : "", k, ':',
                       std::min(k + 4, weight.k), ", ", column % weight.n,
                       "] has more than two nonzeros, but a sparse weight has at most two in each four along K; check "
                       "whether b needs transposing, or set prune to keep the two largest");
}

}  // namespace
}  // namespace detail

QuantizedWeight sparsify(const Tensor& b, bool prune) {
  using namespace detail;
  check_host_matrices("b", b);
  const Quantization weight{
      .format = sparse_format(b.dtype), .k = from_end(b.shape, 1, 0), .n = from_end(b.shape, 0, 0)};
  const i64 bytes = sections_of(weight).bytes;
  const Dims shape = b.shape.size() == 3 ? Dims{b.shape[0], bytes} : Dims{bytes};
  QuantizedWeight result{weight, shape, std::vector<u8>(product(shape))};
  with_type(b.dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) <= 2) pack_sparse<T>(as_matrices(b, true, true, 1), prune, result);
  });
  return result;
}

}  // namespace estoc
