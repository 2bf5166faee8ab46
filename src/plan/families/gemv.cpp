// The candidates and the cost of the GEMV family.
#include "plan/families/families.hpp"

namespace estoc::detail {

void propose_gemv(Search& search, bool may_split) {
  const auto& [signature, given, hardware] = search.request();
  const auto& [m, n, k, batches] = signature.extents;
  constexpr int max_vectors = 16;  // the matrix is read again for each
  if (given.schedule != Schedule::gemv &&
      (!leaves_kernel_open(given) || signature.batch_invariant || signature.traits.is_mixed() ||
       signature.traits.is_sparse() || std::min(m, n) > max_vectors))
    return;
  Config config = given;
  config.schedule = Schedule::gemv;
  const bool matrix_is_a = given.tile.m != 0 ? given.tile.m != 1 : m > n;
  fill(matrix_is_a ? config.tile.n : config.tile.m, 1);
  const bool k_major = (matrix_is_a ? signature.traits.a : signature.traits.b).major == arch::Major::k;
  const int contiguous_side = k_major ? config.tile.k : matrix_is_a ? config.tile.m : config.tile.n;
  const int alignment = GemvRules::widest_alignment(signature, matrix_is_a);
  fill(config.alignment, contiguous_side > 0 ? power_of_two_in(contiguous_side, alignment) : alignment);
  // With an MN-major matrix, more slices let a block's threads spread along N, and so read longer rows.
  if (const std::optional<TiledGemm> tiled = search.consider(config); tiled && may_split)
    search.consider_split(*tiled, k_major ? 8 : 128, k_major ? 256 : 64);
}

// The kernel is bound by memory, by the instructions that it issues, by L2 or by the latency of its steps.
double gemv_us(const Request& request, const LaunchPlan& plan, const Workload& work) {
  const KernelSpec& spec = plan.kernel;
  const Hardware& hardware = request.hardware;
  const CostCoefficients& c = *hardware.coefficients;
  const double multiprocessors = hardware.multiprocessors;
  const double k_threads = 1 << plan.work.k_threads_log2;
  const double threads = work.tiles * k_threads, steps = std::ceil(work.steps / k_threads);
  const double blocks = std::ceil(threads / gemv_threads),
               imbalance = std::ceil(blocks / multiprocessors) * multiprocessors / blocks;
  const double per_step = spec.tile.n * spec.tile.k *
                          std::max(c.gemv_load_cycles / spec.alignment, 1 / hardware.model->simt.of(spec.a.stored));
  // The contiguous elements that a block reads at a time. Nothing is wasted if they are a whole row or column.
  const bool k_major = spec.b.major == arch::Major::k;
  const double run = k_major ? k_threads * spec.tile.k : gemv_threads / k_threads * spec.tile.n;
  const bool contiguous = run * (k_major ? 2 : 1) >= (k_major ? work.k : spec.swapped ? work.m : work.n);
  const double waste = contiguous ? 0 : c.gemv_run_overhead_bytes / std::max(run * spec.a.bytes(), 128.0);
  const double thread_cycles = steps * per_step + (k_threads > 1 ? c.gemv_reduce_cycles * spec.tile.n : 0) +
                               c.gemv_thread_cycles + c.gemv_store_cycles * spec.tile.n / k_threads;
  const double start_us =
      (k_major ? 0 : c.gemv_mn_major_start_us) + (std::min(work.m, work.n) > 1 ? c.gemv_many_vectors_us : 0);
  return start_us + slowest({work.bytes() / hardware.sustained_bytes_per_us() * (1 + waste) * imbalance,
                             threads * thread_cycles * imbalance / multiprocessors / hardware.cycles_per_us(),
                             work.batches * work.m * work.n * work.k * spec.a.bytes() / c.gemv_l2_bytes_per_us,
                             std::ceil(threads / (1024 * multiprocessors)) * steps * c.gemv_step_us});
}

}  // namespace estoc::detail
