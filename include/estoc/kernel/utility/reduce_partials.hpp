// Finishes an epilogue's reductions. The order of a result's terms depends only on how many there are.
#pragma once

#include <estoc/kernel/utility/partials.hpp>
#include <estoc/kernel/utility/row_grid.hpp>

namespace estoc::detail {

template <SinkKind kind, class Real>
ESTOC_DEVICE void run_pass(const PartialsArguments& arguments, const PartialsPass& pass) {
  const u32 threads = 1U << pass.threads_log2, results = utility_threads >> pass.threads_log2;
  // Neighbouring threads read neighbouring values.
  const bool by_results = pass.result_stride == 1;
  const u32 part = by_results ? threadIdx.x >> (8 - pass.threads_log2) : threadIdx.x & (threads - 1);
  static_assert(utility_threads == 1 << 8);
  const auto [slice, block] = pass.result_blocks.divide(blockIdx.x - pass.first_block);
  const u32 result = block * results + (by_results ? threadIdx.x & (results - 1) : threadIdx.x >> pass.threads_log2);

  arch::wait_for_previous_kernel();
  arch::let_next_kernel_start();
  const int rows = rows_in_groups(arguments.row_groups, arguments.rows);
  const arch::SharedAddress slot = arch::shared_address(arch::shared_memory()) + threadIdx.x * u32(sizeof(Real));
  const u32 slot_step = (by_results ? results : 1) * sizeof(Real);
  Real value = pass.reduce<kind, Real>(lesser(result, pass.results - 1), slice, rows, int(part), int(threads));
  if (threads != 1) {
    arch::store_shared(slot, value);
    arch::sync_block();
    if (part == 0)
      value = reduced_range<kind, Real>(0U, threads, 1U,
                                        [&](u32 i) { return arch::load_shared<Real>(slot + i * slot_step); });
  }
  if (part == 0 && result < pass.results) pass.store(result, slice, value, rows, arguments.out_rows);
}

template <class Real> ESTOC_DEVICE void reduce_partials(const PartialsArguments& arguments) {
  int index = 0;
  while (index + 1 < arguments.count && blockIdx.x >= arguments.passes[index + 1].first_block) ++index;
  const PartialsPass& pass = arguments.passes[index];
  if (pass.kind == SinkKind::sum) run_pass<SinkKind::sum, Real>(arguments, pass);
  if (pass.kind == SinkKind::max) run_pass<SinkKind::max, Real>(arguments, pass);
  if (pass.kind == SinkKind::min) run_pass<SinkKind::min, Real>(arguments, pass);
  if (pass.kind == SinkKind::logsumexp) run_pass<SinkKind::logsumexp, Real>(arguments, pass);
}

}  // namespace estoc::detail
