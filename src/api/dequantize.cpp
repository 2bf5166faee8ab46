// estoc::dequantize, on any device.
#include <estoc/host/quantize.hpp>

#include "api/utility_call.hpp"
#include "api/validation.hpp"
#include "device/cpu/thread_pool.hpp"

namespace estoc {
namespace detail {
namespace {

// As N x K, like the packed matrices.
MatrixBatch by_columns(const Tensor& d) { return transposed(as_matrices(d, true, true, 1)); }
i64 matrix_stride(const Tensor& bytes) { return from_end(bytes.strides, 1, 0); }

template <class T> void dequantize_on_cpu(const Tensor& bytes, const Quantization& weight, const Tensor& d) {
  const StridedView to = view_of(by_columns(d), from_end(d.shape, 2, 1));
  const i64 row_blocks = sections_of(weight).row_blocks, tasks = from_end(d.shape, 2, 1) * row_blocks;
  cpu::parallel_for(tasks, int(std::min<i64>(tasks, cpu::thread_count())), [&](const cpu::Worker&, i64 task) {
    const i64 index = task / row_blocks, first_row = task % row_blocks * packed_rows;
    const PackedMatrix matrix = packed_matrix(static_cast<u8*>(bytes.data) + index * matrix_stride(bytes), weight);
    for (i64 row = first_row; row < std::min(first_row + packed_rows, weight.n); ++row)
      for (i64 first = 0; first < weight.stored_k(); first += 8) {
        float weights[8];
        matrix.dequantize(row, first, weights);
        for (i64 at = first; at < std::min(first + 8, weight.stored_k()); ++at)
          if (const i64 k = weight.reordered_k != 0 ? matrix.order(at) : at; k >= 0 && k < weight.k)
            *to.address<T>({int(index), int(row), int(k)}) = convert<T>(weights[at - first]);
      }
  });
}

void dequantize_on_gpu(Gpu& gpu, const Tensor& bytes, const Quantization& weight, const Tensor& d, void* stream) {
  const MatrixBatch to = by_columns(d);
  const i64 matrices = from_end(d.shape, 2, 1);
  // A warp reads the codes of four rows, which share a cache line.
  constexpr int widest = packed_k / 8;
  const DequantizeArguments arguments{
      .grid = row_grid(matrices, weight.n, ceil_div(weight.stored_k(), 8LL), widest),
      .from = static_cast<u8*>(bytes.data),
      .matrix_stride = matrix_stride(bytes),
      .sections = sections_of(weight),
      .to = view_of(to, matrices),
      .k = int(weight.k),
      .stored_k = int(weight.stored_k()),
      .is_reordered = weight.reordered_k != 0,
      .takes_vectors = weight.reordered_k == 0 && weight.k % 8 == 0 && is_aligned(to, Layout::row_major)};
  launch_utility(gpu, {DequantizeSpec{packing_of(weight), d.dtype}},
                 utility_shape(arguments.grid.blocks, gpu.hardware().multiprocessors), arguments, stream);
}

}  // namespace
}  // namespace detail

void dequantize(const Tensor& bytes, const Quantization& quantization, const Tensor& d, std::string_view device,
                void* stream) {
  using namespace detail;
  const GemmCall call{.a = bytes, .b = bytes, .d = d, .quantization = quantization};
  check_view("bytes", bytes);
  check_view("d", d);
  check_result_shape(d, weights_of(call).shape, "d");
  if (d.dtype != DType::f16 && d.dtype != DType::bf16 && d.dtype != DType::f32)
    raise<DTypeError>("the type to dequantize to is ", name_of(d.dtype), ", but must be f16, bf16 or f32");
  Tensor from = bytes, to = d;
  const auto on_cpu = [&] {
    with_type(d.dtype, [&]<class T>(T) {
      if constexpr (!is_integer(dtype_of<T>) && (sizeof(T) == 2 || sizeof(T) == 4))
        dequantize_on_cpu<T>(bytes, quantization, d);
    });
  };
  run_utility({{"bytes", from}, {"d", to, true}}, device, stream, on_cpu,
              [&](Gpu& gpu) { dequantize_on_gpu(gpu, from, quantization, to, stream); });
}

}  // namespace estoc
