#include "api/lowering.hpp"

#include <estoc/kernel/tiled_gemm.hpp>
#include <estoc/launch/image_views.hpp>
#include <estoc/launch/layout_info.hpp>

#include "api/complex_call.hpp"
#include "api/epilogue_lowering.hpp"
#include "api/results.hpp"

namespace estoc::detail {
namespace {

// Stands for d where sinks take the results: dense, with its columns contiguous, and with no memory.
Tensor unstored_result(const GemmCall& call, const CallShape& shape) {
  Tensor d(reinterpret_cast<void*>(256), input_of(call) == DType::f64 ? DType::f32 : DType::bf16, shape.result,
           shape.result);
  i64 stride = shape.result.size() != 0 ? shape.result[shape.column_axis()] : 1;
  for (int axis = shape.result.size() - 1; axis >= 0; --axis)
    d.strides[axis] = axis == shape.column_axis() ? 1 : std::exchange(stride, stride * shape.result[axis]);
  return d;
}

Problem as_product(const GemmCall& call, const Tensor& d, const CallShape& shape) {
  Problem problem = as_problem(call.a, weights_of(call), d, shape.batch);
  if (call.offsets) problem.kind = MatrixProduct{.groups = {shape.ragged, offsets_in(*call.offsets)}};
  if (const std::optional<Tensor>& indices = call.rows ? call.rows : call.columns) {
    i64& extent = call.rows ? problem.a.rows : problem.a.columns;
    problem.a.gathered = call.rows ? Axis::rows : Axis::columns;
    problem.a.indices = indices_in(*indices, std::exchange(extent, indices->shape[0]));
  }
  return problem;
}

Problem as_convolution(const GemmCall& call, const Tensor& d, const CallShape& shape, const ConvShape& conv) {
  return {.kind = conv,
          .batch = shape.batch,
          .a = {as_channels_last(call.a, shape.layout)},
          .b = {as_channels_last(call.b, shape.layout)},
          .d = as_channels_last(d, shape.layout)};
}

struct BatchDimension {
  i64 extent;
  int index;  // of its strides in each matrix
};

bool can_merge(const Problem& problem, const BatchDimension& outer, const BatchDimension& inner) {
  bool all = true;
  for_each_matrix(problem, [&](const MatrixBatch& matrix) {
    all = all && matrix.batch_strides[outer.index] == matrix.batch_strides[inner.index] * inner.extent;
  });
  return all;
}

// Turns a batch dimension into more rows, if B is broadcast over it and the other arrays' strides allow.
bool fold_into_rows(Problem& problem, const BatchDimension& batch) {
  const i64 rows = problem.m();
  bool folds = rows * batch.extent <= max_gpu_extent && problem.b.batch_strides[batch.index] == 0 &&
               (!problem.b.block_scales || problem.b.block_scales->factors.batch_strides[batch.index] == 0);
  for_each_along_m(problem, [&](const MatrixBatch& matrix) {
    folds = folds && (rows == 1 || matrix.batch_strides[batch.index] == matrix.row_stride * rows);
  });
  if (!folds) return false;
  for_each_along_m(problem, [&](MatrixBatch& matrix) {
    if (rows == 1) matrix.row_stride = matrix.batch_strides[batch.index];
    matrix.rows = rows * batch.extent;
  });
  return true;
}

// The next two give matrices whose batch dimensions are the images and the groups.

// Rows are filters, and columns channels.
MatrixBatch filter_matrices(const MatrixBatch& array, const ConvShape& shape) {
  const i64 filter_stride = array.batch_strides[0];
  MatrixBatch matrices = array;
  matrices.rows = shape.filters;
  matrices.row_stride = shape.filters == 1 ? 0 : filter_stride;
  matrices.batch_strides = {0, shape.filters * filter_stride};
  return matrices;
}

// Rows are pixels, and columns channels. wgrad sums over all the images, and so has them in one matrix.
std::optional<MatrixBatch> image_matrices(const MatrixBatch& array, const ConvShape& shape) {
  std::optional<MatrixBatch> matrices = as_pixel_matrix(array, shape.y_extents(), shape.pass != ConvPass::wgrad);
  if (!matrices || matrices->rows > max_gpu_extent) return std::nullopt;
  matrices->columns /= shape.groups;
  matrices->batch_strides = {array.batch_strides[0], matrices->columns * array.column_stride};
  if (matrices->columns == 1) matrices->column_stride = 0;
  return matrices;
}

std::optional<Problem> as_pointwise_gemm(Problem problem) {
  const ConvShape shape = *problem.conv();
  if (!shape.is_pointwise() || (shape.groups > 1 && problem.epilogue.takes_two_columns())) return std::nullopt;
  // The images start as a batch, which later becomes rows if it can.
  const bool wgrad = shape.pass == ConvPass::wgrad;
  bool possible = true;
  for_each_matrix(problem, [&](MatrixBatch& array) {
    const bool is_filter = &array != &problem.a && (&array == &problem.b) != wgrad;
    const std::optional<MatrixBatch> matrices =
        is_filter ? filter_matrices(array, shape) : image_matrices(array, shape);
    possible = possible && matrices;
    array = matrices.value_or(array);
  });
  if (!possible) return std::nullopt;
  if (shape.pass == ConvPass::fprop) problem.b = {transposed(problem.b)};
  if (wgrad) problem.a = {transposed(problem.a)};
  problem.batch = {wgrad ? 1 : shape.images, shape.groups};
  problem.kind = MatrixProduct{.pointwise = shape.pass};
  return problem;
}

// Whether a GPU would have to repack each image as a matrix of its own. As a convolution it copies no more, and its
// tiles can span several images.
bool has_unaligned_planes(const Problem& problem) {
  const MatrixBatch& image = problem.a;
  const i64 bytes = problem.conv()->product_of(&ConvAxis::outputs) * size_of(image.dtype);
  return stride_order_of(image) == Layout::column_major && bytes % 16 != 0;
}

// As a batch of products each would fill little of a tile, but a convolution runs several groups as one.
bool has_narrow_groups(const Problem& problem) {
  const ConvShape& shape = *problem.conv();
  const int bytes = size_of(problem.a.dtype);
  return shape.groups > 1 && problem.a.column_stride <= 1 && (bytes == 2 || problem.math == Math::tf32) &&
         std::max(shape.channels, shape.filters) * bytes <= 32;
}

bool needs_gemm_kernel(const Problem& problem, const Config& config) {
  const bool may_be_swapped = config.schedule != Schedule::multistage && config.tile.m % 64 != 0;
  return config.cluster.m > 1 || config.cluster.n > 1 || config.schedule == Schedule::gemv || may_be_swapped ||
         problem.math == Math::tf32x3;
}

// A 1x1 filter with a stride reads a part of x. If x is to be copied, the copy should have only that part.
void skip_unread_pixels(Problem& problem) {
  auto& shape = std::get<ConvShape>(problem.kind);
  MatrixBatch& x = shape.pass == ConvPass::fprop ? problem.a : problem.b;
  const auto is_unpadded = [](const ConvAxis& axis) {
    return axis.taps == 1 && axis.padding == 0 && axis.padding_after == 0;
  };
  if (shape.pass == ConvPass::dgrad || stride_order_of(x) != Layout::column_major ||
      !std::ranges::all_of(shape.axes(), is_unpadded))
    return;
  Dims strides = strides_of(x);
  for (int i = 0; i < shape.rank; ++i) {
    ConvAxis& axis = shape.axis[i];
    strides[i + 1] *= axis.outputs() > 1 ? axis.stride : 0;
    axis = ConvAxis::pointwise(axis.outputs());
  }
  x = restrided(x, shape.x_extents(), strides);
}

void simplify(Problem& problem, const Config& config, bool for_gpu) {
  if (problem.batch.size() == 0 || problem.empty() || problem.groups().ragged != Ragged::none) return;
  if (problem.conv()) {
    if (config.addressing != Addressing::automatic || config.schedule == Schedule::depthwise) return;
    if (for_gpu) skip_unread_pixels(problem);
    if (for_gpu && (has_unaligned_planes(problem) || has_narrow_groups(problem)) && !needs_gemm_kernel(problem, config))
      return;
    std::optional<Problem> products = as_pointwise_gemm(problem);
    if (!products) return;
    problem = std::move(*products);
  }
  std::array<BatchDimension, Dims::max_rank> kept;
  int count = 0;
  for (int i = problem.batch.size() - 1; i >= 0; --i) {
    const BatchDimension dimension{problem.batch[i], i};
    if (dimension.extent == 1 || fold_into_rows(problem, dimension)) continue;
    if (count != 0 && can_merge(problem, dimension, kept[count - 1]))
      kept[count - 1].extent *= dimension.extent;
    else
      kept[count++] = dimension;
  }
  // A kernel covers two batch dimensions, and the host loops over the rest.
  if (count > 2) std::ranges::stable_sort(kept.begin(), kept.begin() + count, std::greater{}, &BatchDimension::extent);

  problem.batch = {};
  for (int i = count - 1; i >= 0; --i) problem.batch.push_back(kept[i].extent);
  for_each_matrix(problem, [&](MatrixBatch& matrix) {
    Dims strides;
    for (int i = count - 1; i >= 0; --i) strides.push_back(matrix.batch_strides[kept[i].index]);
    matrix.batch_strides = strides;
  });
}

}  // namespace

Problem lowered(const GemmCall& call, const CallKind& kind, const CallShape& shape, bool for_gpu) {
  if (is_complex(call.a.dtype)) return lowered_complex(call, kind, shape, for_gpu);
  const std::vector<TracedResult> results = results_of(call, kind);
  const Tensor d = results.empty() ? call.d : unstored_result(call, shape);
  Problem problem = shape.conv ? as_convolution(call, d, shape, *shape.conv) : as_product(call, d, shape);
  problem.b.quantization = call.quantization;
  problem.math = call.math;
  problem.batch_invariant = call.batch_invariant;
  if (call.out_rows) {
    problem.epilogue.scatters = true;
    problem.epilogue.out_rows = indices_in(*call.out_rows, scattered_rows(results, call, shape));
  }
  if (call.out_rows || shape.ragged == Ragged::m) {
    const auto clear = [&](const Tensor& array) {
      const i64 bytes = product(array.shape) * size_of(array.dtype);
      problem.cleared.push_back({static_cast<u8*>(array.data), bytes, bytes / std::max(problem.m(), 1LL)});
    };
    if (results.empty() && kind.d_is_new) clear(call.d);
    for (const TracedResult& result : results)
      if (result.is_new && row_axis(result, call, shape)) clear(result.array);
  }
  lower_epilogue(call, shape, results, for_gpu, problem);
  simplify(problem, call.config, for_gpu);
  return problem;
}

}  // namespace estoc::detail
