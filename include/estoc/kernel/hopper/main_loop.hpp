// Hopper's warp-specialized main loop. One producer thread fills a ring of stages by TMA, and one or two consumer
// warpgroups multiply them, for as many tiles as the scheduler yields. docs/architecture.md shows the barriers.
#pragma once

#include <estoc/kernel/concepts.hpp>
#include <estoc/kernel/hopper/layout.hpp>
#include <estoc/operand/tma_matrix.hpp>
#include <estoc/tile/named_barriers.hpp>
#include <estoc/tile/pipeline.hpp>

namespace estoc::detail {

template <HopperLayout layout, class Arguments, concepts::TmaOperand A, concepts::TmaOperand B,
          concepts::AsyncMma<Arguments, typename A::Tile, typename B::Tile> Mma, concepts::TileScheduler Scheduler,
          concepts::AsyncWriter<Arguments> Writer>
class HopperMainLoop {
 public:
  ESTOC_DEVICE static void run(Scheduler scheduler) {
    const HopperMainLoop block(cluster_position<Scheduler::tiling>(scheduler.arguments()));
    const u32 warp = arch::warp_index();
    block.prologue(scheduler.arguments(), warp);
    // The consumers find their first tile again later, since keeping it would make the largest tiles spill.
    Scheduler ahead = scheduler;
    WorkTile work{};
    const bool has_work = (layout.prefetches_l2 || is_producer_warp(warp)) && ahead.next(work);
    arch::sync_block();
    // Every block must have initialised its barriers before another one arrives on them. The producer could start
    // loading before this wait, but an H100 can then hang.
    const bool reduces = Scheduler::needs_cluster_sync && scheduler.arguments().order.slices.value > 1;
    const bool syncs_cluster = block.position_.blocks() > 1 || reduces;
    if (syncs_cluster) arch::cluster_arrive<true>();
    if constexpr (layout.prefetches_l2)
      if (has_work && warp < layout.consumer_warps) prefetch_l2(ahead.arguments(), work);
    if (syncs_cluster) arch::cluster_wait();
    if (warp >= layout.consumer_warps) {
      if constexpr (layout.producer_registers != 0) arch::release_registers<layout.producer_registers>();
      if (gathers || warp == layout.consumer_warps) {
        if (produces_in_warps || arch::elect_one()) block.template produce<true>(ahead, work, has_work, warp);
      } else if constexpr (layout.scales.exists()) {
        if (is_producer_warp(warp)) block.template produce<false>(ahead, work, has_work, warp);
      }
    } else {
      if constexpr (layout.consumer_registers != 0) arch::acquire_registers<layout.consumer_registers>();
      block.consume(scheduler, warp);
    }
  }

 private:
  static constexpr int tile_m = Scheduler::tiling.tile.m, tile_n = Scheduler::tiling.tile.n,
                       tile_k = Scheduler::tiling.tile.k;
  static constexpr int consumer_threads = layout.consumer_warps * arch::warp_size;
  static constexpr int copying_threads = layout.gathering_threads + layout.scales.threads();
  static constexpr bool gathers = layout.gathering_threads != 0,
                        produces_in_warps = Scheduler::needs_whole_warp || gathers;
  using Ring = Pipeline<layout.stages, Scheduler::tiling.cluster.m * Scheduler::tiling.cluster.n>;

  ESTOC_DEVICE explicit HopperMainLoop(ClusterPosition position) : position_(position) {}

  ClusterPosition position_;
  arch::SharedAddress shared_ = arch::shared_address(arch::shared_memory());

  ESTOC_DEVICE typename A::Tile a_tile(u32 stage) const { return {shared_ + stage * layout.stage_bytes}; }
  ESTOC_DEVICE typename B::Tile b_tile(u32 stage) const { return {a_tile(stage).base + A::Tile::bytes}; }
  ESTOC_DEVICE Ring ring() const { return Ring(shared_ + layout.barrier_offset, position_.blocks()); }
  // In ping-pong, a consumer waits on its own before its main loop, and arrives on the other's after it.
  ESTOC_DEVICE arch::SharedAddress order_barrier(u32 consumer) const {
    return shared_ + layout.barrier_offset + Ring::shared_bytes + 8 * consumer;
  }

  ESTOC_DEVICE void prologue(const Arguments& arguments, u32 warp) const {
    if (warp == 0) {
      if (arch::elect_one()) {
        for (u32 consumer = 0; layout.pingpong && consumer < 2; ++consumer)
          arch::mbarrier_init(order_barrier(consumer), layout.tile_warps);
        Scheduler::init_barriers(shared_);
      }
      ring().init(layout.tile_warps, copying_threads);
    } else if (warp == 1 && arch::elect_one()) {
      A::prefetch_descriptor(arguments.a);
      B::prefetch_descriptor(arguments.b);
      Writer::prefetch_descriptor(arguments.d);
    }
  }

  struct Operands {
    A a;
    B b;
  };

  // The blocks in a row of the cluster multicast A to each other, and those in a column B. Ranks run down the columns.
  ESTOC_DEVICE Operands operands_for(const Arguments& arguments, const WorkTile& work) const {
    const u32 row = position_.row(), column = position_.column(), rows = 1U << position_.m;
    const u32 first_row_mask = (position_.m == 0   ? 0xff
                                : position_.m == 1 ? 0x55
                                                   : 0x11) &
                               ((1U << position_.blocks()) - 1);
    Operands operands{A(arguments.a, Multicast{column, u16(first_row_mask << row), position_.n}),
                      B(arguments.b, Multicast{row, u16(((1U << rows) - 1) << column * rows), position_.m})};
    operands.a.seek(work, work.row);
    operands.b.seek(work, work.column);
    return operands;
  }

  // Memory would be idle while one kernel ends and the next starts, so the consumers prefetch the first stages into L2
  // before they wait for the previous kernel. The tiles that need the same stages share out the prefetches.
  ESTOC_DEVICE static void prefetch_l2(const Arguments& arguments, const WorkTile& work) {
    A::prefetch_l2(arguments.a, work, work.row,
                   PrefetchShare{work.column / tile_n, ceil_div(work.columns, +tile_n), consumer_threads});
    B::prefetch_l2(arguments.b, work, work.column,
                   PrefetchShare{work.row / tile_m, ceil_div(work.rows, +tile_m), consumer_threads});
  }

  // The step at which the next kernel may start, or -1 for at once. While an operand streams through L2, it would
  // evict the next kernel's prefetches, so that kernel starts only near the end.
  ESTOC_DEVICE static int dependent_launch_step(const Arguments& arguments, const WorkTile& work) {
    if (arguments.a.hint == arch::L2Hint::normal && arguments.b.hint == arch::L2Hint::normal) return -1;
    // Not too late: if some blocks have already ended, the next kernel's blocks all land on those few SMs.
    constexpr int min_steps_left = 4;
    return work.steps - greater(work.steps / 12, +min_steps_left);
  }

  ESTOC_DEVICE static bool is_producer_warp(u32 warp) { return warp - layout.consumer_warps < layout.producer_warps; }

  // Unless they have work, the first producer warp's other threads have already left.
  ESTOC_DEVICE static bool is_tma_thread(u32 warp) {
    return (!gathers || warp == layout.consumer_warps) && (!produces_in_warps || arch::elect_one());
  }

  // Scales have warps of their own, unless all are needed to gather an operand.
  template <bool loads_operands>
  ESTOC_DEVICE void produce(Scheduler& scheduler, WorkTile work, bool has_work, u32 warp) const {
    constexpr bool copies = gathers || !loads_operands;
    Ring stages = ring();
    const int launch_step =
        layout.may_delay_next_kernel && has_work ? dependent_launch_step(scheduler.arguments(), work) : -1;
    arch::wait_for_previous_kernel();
    if (launch_step < 0) arch::let_next_kernel_start();
    for (; has_work; has_work = scheduler.next(work)) {
      if (!copies && !is_tma_thread(warp)) continue;
      auto [a, b] = operands_for(scheduler.arguments(), work);
      [[maybe_unused]] typename Mma::ScaleLoader scales(scheduler.arguments(), work);
      ESTOC_NO_UNROLL
      for (int step = 0; step < work.steps; ++step) {
        if (layout.may_delay_next_kernel && step == launch_step) arch::let_next_kernel_start();
        const bool uses_tma = !copies || (loads_operands && is_tma_thread(warp));
        const arch::SharedAddress full = stages.acquire(a.bytes() + b.bytes(), uses_tma);
        if (uses_tma || concepts::CopiedOperand<A>) a.load(a_tile(stages.stage()), full);
        if (uses_tma || concepts::CopiedOperand<B>) b.load(b_tile(stages.stage()), full);
        if constexpr (copies && layout.scales.exists())
          if (!gathers || threadIdx.x - layout.scales.first_thread < layout.scales.threads())
            scales.load(step, stages.slot(), full);
        a.advance();
        b.advance();
        stages.advance();
      }
    }
    if constexpr (copies) {
      arch::cp_async_commit();
      arch::cp_async_wait<0>();
    }
    if (loads_operands && is_tma_thread(warp)) stages.drain();
  }

  // TMA loads whole stages, so what lies outside [first, end) of this one is set to zero.
  ESTOC_DEVICE void clear_outside_k(u32 stage, int first, int end, u32 consumer) const {
    if (first <= 0 && end >= tile_k) return;
    constexpr u32 threads = layout.tile_warps * arch::warp_size;
    clear_outside(a_tile(stage), first, end, threadIdx.x % threads, threads);
    clear_outside(b_tile(stage), first, end, threadIdx.x % threads, threads);
    arch::fence_async_shared();
    arch::barrier_sync(named_barrier::clearing + (layout.pingpong ? consumer : 0), threads);
  }

  // No main loop follows the last tile to hide its epilogue. So at this step the second consumer pauses until the first
  // has issued all its MMAs, and then multiplies while the first one stores. -1 for never.
  ESTOC_DEVICE static int stagger_step(const Scheduler& scheduler, const WorkTile& work) {
    constexpr int lead = lesser(layout.stages - 1, 3);
    if constexpr (layout.staggers_last_tile)
      if (scheduler.is_last_tile()) return work.steps - lead;
    return -1;
  }

  ESTOC_DEVICE void consume(Scheduler& scheduler, u32 warp) const {
    const u32 consumer = warp / 4;
    Mma mma(warp % layout.tile_warps);
    Writer writer(shared_ + layout.subtile_offset + warp * Writer::bytes_per_warp);
    Ring stages = ring();
    constexpr bool releases_early = layout.promoted || !Mma::leaves_stage_in_flight;  // with work left to do
    const arch::SharedAddress release_address = releases_early ? stages.release_address() : 0;
    WorkTile work{};
    for (u32 count = 0; scheduler.next(work); ++count) {
      if (layout.pingpong && count % 2 != consumer) {
        stages.skip(work.steps);
        continue;
      }
      if (count < 2) arch::wait_for_previous_kernel();  // before each consumer's first tile
      const Arguments& arguments = scheduler.arguments();
      const auto to = Writer::destination(arguments, work, {work.batch, work.row + mma.first_row(), work.column});
      typename Writer::template Prepared<typename Scheduler::Epilogue> epilogue(scheduler.epilogue(), to);
      typename Mma::TileState state = Mma::begin_tile(arguments, work, to.origin);
      typename Mma::Accumulators accumulators;
      if constexpr (Mma::needs_zeros || Scheduler::may_be_empty) mma.clear(accumulators);
      // A new barrier passes a wait on parity 1, so consumer 0 starts at once, and consumer 1 waits for it.
      if constexpr (layout.pingpong) arch::mbarrier_wait(order_barrier(consumer), (count / 2 + consumer + 1) % 2);
      const int pause_step = stagger_step(scheduler, work);

      u32 previous = 0;
      ESTOC_NO_UNROLL
      for (int step = 0; step < work.steps; ++step) {
        if (step == pause_step && consumer == 1) arch::barrier_sync(named_barrier::stagger, consumer_threads);
        stages.wait();
        if constexpr (gathers) arch::fence_async_shared();
        state.enter(stages.slot());
        if constexpr (const int k = work.k + step * tile_k; Scheduler::may_cut_stages)
          clear_outside_k(stages.stage(), work.k_first - k, work.k_end - k, consumer);
        mma.multiply(accumulators, a_tile(stages.stage()), b_tile(stages.stage()), step, state, [&] {
          const u32 finished = Mma::leaves_stage_in_flight ? previous : stages.stage();
          releases_early ? Ring::release_at(release_address, finished) : stages.release(finished);
        });
        previous = stages.stage();
        stages.advance();
        writer.after_step(arguments.d, step + 1 >= work.steps);
        epilogue.after_step(step, work.steps);
      }
      if (pause_step >= 0 && consumer == 0) arch::barrier_arrive(named_barrier::stagger, consumer_threads);
      // With no steps, nothing else makes lane 0 wait until all lanes have passed the order barrier.
      if constexpr (Scheduler::may_be_empty) arch::sync_warp();
      if (layout.pingpong && arch::lane_index() == 0) arch::mbarrier_arrive(order_barrier(1 - consumer));
      const bool has_multiplied = !Scheduler::may_be_empty || work.steps > 0;
      mma.wait_for_all(accumulators, state, has_multiplied);
      if (Mma::leaves_stage_in_flight && has_multiplied) stages.release(previous);

      Mma::end_tile(accumulators, arguments, work, to.origin, 0);
      if (!scheduler.fixup(accumulators, work)) continue;
      writer.write(accumulators, epilogue, to);
    }
    writer.drain(scheduler.arguments().d);
  }
};

}  // namespace estoc::detail
