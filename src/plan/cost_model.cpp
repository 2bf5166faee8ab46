#include "plan/cost_model.hpp"

#include <cmath>
#include <estoc/op/gemm_launch.hpp>

namespace estoc::detail {

double predict_us(const Request& request, const KernelSpec& spec) {
  const Geometry g = geometry_of(kernel_for(spec));
  const Config& c = spec.config;
  const double units = double(request.batches * ceil_div<i64>(request.m, c.tile.m * c.cluster.m) * ceil_div<i64>(request.n, c.tile.n * c.cluster.n)) * c.split_k;
  const double slots = std::max(1, request.hardware.multiprocessors / g.cluster_blocks());
  const double waves = std::ceil(units / slots), steps = double(ceil_div<i64>(ceil_div<i64>(request.k, 64), c.split_k));
  const double step = std::max(g.rows * g.columns / 32.0, 2.6 * (g.rows + g.columns)) + 30;
  return (waves * (steps * step + g.rows * g.columns / 40.0)) / 1700 + (c.split_k > 1 ? 4 + request.m * request.n * request.batches * c.split_k * 4e-6 : 0);
}

}  // namespace estoc::detail
