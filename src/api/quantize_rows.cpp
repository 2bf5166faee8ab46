// estoc::quantize_rows, on any device.
#include "device/cpu/quantize_rows.hpp"

#include <estoc/host/quantize.hpp>
#include <estoc/launch/quantize_layout.hpp>

#include "api/utility_call.hpp"

namespace estoc {
namespace detail {
namespace {

void check_quantize_rows(const Tensor& x, const Tensor& q, const Tensor& scales, i64 block) {
  using enum DType;
  if (x.shape.size() == 0) raise<ArgumentError>("x is a scalar, but must have rows; give it a dimension");
  if (x.dtype != f16 && x.dtype != bf16 && x.dtype != f32)
    raise<DTypeError>("x is ", name_of(x.dtype), ", but must be f16, bf16 or f32; convert it");
  if (q.dtype != e4m3 && q.dtype != e5m2 && q.dtype != s8)
    raise<DTypeError>("the type to quantize to is ", name_of(q.dtype), ", but must be e4m3, e5m2 or int8");
  if (scales.dtype != f32) raise<DTypeError>("scales is ", name_of(scales.dtype), ", but must be f32");
  if (block < 0) raise<ArgumentError>("block is ", block, ", but must be positive, or left out for whole rows");
  check_result_shape(q, x.shape, "q");
  Dims shape = x.shape;
  i64& columns = shape[shape.size() - 1];
  if (columns > max_gpu_extent - (1 << 14))
    raise<ArgumentError>("x has rows of ", columns, ", which are too long; split them");
  columns = block == 0 ? 1 : ceil_div(columns, block);
  check_result_shape(scales, shape, "scales");
}

// Calls visit({x, q, scales}, batch) for matrices with at most two batch dimensions. Batches become rows if they can.
void for_each_launch(const std::array<Tensor, 3>& arrays, auto visit) {
  const int rank = arrays[0].shape.size();
  const Dims batch = batch_part(arrays[0].shape);
  std::array<MatrixBatch, 3> whole, part;
  bool joins = rank > 2;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    whole[i] = as_matrices(arrays[i], rank > 1, true, batch.size());
    const std::optional<MatrixBatch> rows = joins ? as_pixel_matrix(whole[i], arrays[i].shape) : std::nullopt;
    joins = rows.has_value();
    part[i] = rows.value_or(whole[i]);
  }
  if (joins) return visit(part, BatchCounts{1, 1});
  const BatchCounts batches{from_end(batch, 1, 1), from_end(batch, 0, 1)};
  for (i64 index = 0; index < product(batch) / batches.total(); ++index) {
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      part[i] = whole[i];
      part[i].data += batch_offset(whole[i], batch, batch.size() - 2, index);
      part[i].batch_strides = {from_end(whole[i].batch_strides, 1, 0), from_end(whole[i].batch_strides, 0, 0)};
    }
    visit(part, batches);
  }
}

}  // namespace
}  // namespace detail

void quantize_rows(Tensor x, Tensor q, Tensor scales, i64 block, std::string_view device, void* stream) {
  using namespace detail;
  check_quantize_rows(x, q, scales, block);
  const i64 columns = from_end(x.shape, 0, 0), length = std::max(block == 0 ? columns : std::min(block, columns), 1LL);
  const auto on_cpu = [&] {
    for_each_launch({x, q, scales}, [&](const auto& part, BatchCounts batches) {
      cpu::quantize_rows(part[0], part[1], part[2], {batches.outer, batches.inner}, part[0].rows, length);
    });
  };
  const auto on_gpu = [&](Gpu& gpu) {
    if (product(scales.shape) > max_gpu_extent) raise<ArgumentError>("x has more than 2^31 blocks; split it");
    for_each_launch({x, q, scales}, [&](const auto& part, BatchCounts batches) {
      const auto& [from, to, factors] = part;
      const QuantizeArguments arguments = quantize_arguments(from, to, factors, batches, length);
      const QuantizeSpec spec = quantize_spec(from, to, length);
      launch_utility(gpu, {spec}, quantize_shape(arguments.blocks, length, spec.threads_down), arguments, stream);
    });
  };
  run_utility({{"x", x}, {"q", q, true}, {"scales", scales, true}}, device, stream, on_cpu, on_gpu);
}

}  // namespace estoc
