// Hopper's main loop. One producer thread fills a ring of stages and one or two consumer warpgroups drain it, for as
// many tiles as the schedule yields. `Parts` names the operands, the multiply, the schedule and the writer.
#pragma once

#include <estoc/epilogue/destination.hpp>
#include <estoc/kernel/geometry.hpp>
#include <estoc/operand/block_scales.hpp>
#include <estoc/operand/tma_matrix.hpp>
#include <estoc/schedule/work.hpp>
#include <estoc/tile/pipeline.hpp>

namespace estoc::detail {

template <Geometry g, class Parts> class WarpSpecialized {
 public:
  template <class Schedule> ESTOC_DEVICE static void run(Schedule schedule) {
    const WarpSpecialized block;
    const u32 warp = arch::warp_index();
    if (warp == 0) {
      if (g.pingpong && arch::lane_index() < 2) arch::mbarrier_init(block.turn(arch::lane_index()), g.tile_warps);
      if (g.inbox_bytes != 0 && arch::lane_index() == 0) arch::mbarrier_init(block.shared_ + g.inbox_barrier_offset, 1);
      block.ring().init(g.tile_warps);
    } else if (warp == 1 && arch::elect_one()) {
      A::prefetch(schedule.arguments().a);
      B::prefetch(schedule.arguments().b);
      Writer::prefetch(schedule.arguments().d);
    }
    arch::sync_block();
    if constexpr (blocks > 1 || g.inbox_bytes != 0) arch::cluster_arrive<true>();
    // Only consumers reach for an inbox, so the first loads need not wait for the cluster.
    if (blocks > 1 || (g.inbox_bytes != 0 && warp < g.consumer_warps)) arch::cluster_wait();
    if (warp >= g.consumer_warps) {
      if constexpr (g.producer_registers != 0) arch::release_registers<g.producer_registers>();
      if (warp == g.consumer_warps && arch::elect_one()) block.produce(schedule);
      if constexpr (g.inbox_bytes != 0) {
        arch::sync_warp();
        arch::cluster_wait();
      }
    } else {
      if constexpr (g.consumer_registers != 0) arch::acquire_registers<g.consumer_registers>();
      block.consume(schedule, warp);
    }
  }

 private:
  using A = typename Parts::A;
  using B = typename Parts::B;
  using Mma = typename Parts::Mma;
  using Writer = typename Parts::Writer;
  static constexpr int blocks = g.cluster_blocks();
  using Ring = Pipeline<g.stages, blocks>;

  arch::SharedAddress shared_ = arch::shared_address(arch::shared_memory());

  ESTOC_DEVICE typename A::Tile a_tile(u32 stage) const { return {shared_ + stage * g.stage_bytes}; }
  ESTOC_DEVICE typename B::Tile b_tile(u32 stage) const { return {a_tile(stage).base + A::Tile::bytes}; }
  ESTOC_DEVICE Ring ring() const { return Ring(shared_ + g.barrier_offset); }
  ESTOC_DEVICE arch::SharedAddress turn(u32 consumer) const {
    return shared_ + g.barrier_offset + Ring::shared_bytes + 8 * consumer;
  }

  template <class Schedule> ESTOC_DEVICE void produce(Schedule& schedule) const {
    // Ranks run down the cluster's columns. A row of blocks shares A, and a column shares B.
    const u32 row = row_in_cluster<Parts::tiling>(), column = column_in_cluster<Parts::tiling>();
    constexpr u32 first_column = (1U << g.cluster.m) - 1, first_row = ((1U << blocks) - 1) / first_column;
    Ring stages = ring();
    Work work{};
    bool more = schedule.next(work);  // overlaps the previous kernel
    arch::wait_for_previous_kernel();
    arch::let_next_kernel_start();
    for (; more; more = schedule.next(work)) {
      A a(schedule.arguments().a, Sharing{column, u16(first_row << row)});
      B b(schedule.arguments().b, Sharing{row, u16(first_column << column * g.cluster.m)});
      a.seek(work, work.row);
      b.seek(work, work.column);
      ESTOC_NO_UNROLL
      for (int step = 0; step < work.steps; ++step) {
        const arch::SharedAddress loaded = stages.acquire(a.bytes() + b.bytes());
        a.load(a_tile(stages.stage()), loaded);
        b.load(b_tile(stages.stage()), loaded);
        a.advance();
        b.advance();
        stages.advance();
      }
    }
    stages.drain();
  }

  // TMA brings whole stages, and so at the ends of a group's K some of its neighbours'.
  ESTOC_DEVICE void trim(u32 stage, int first, int end, u32 consumer) const {
    if (first <= 0 && end >= g.depth) return;
    constexpr u32 threads = g.tile_warps * arch::warp_size;
    clear_outside(a_tile(stage), first, end, threadIdx.x % threads, threads);
    clear_outside(b_tile(stage), first, end, threadIdx.x % threads, threads);
    arch::fence_async_shared();
    arch::barrier_sync(g.pingpong ? 1 + consumer : 1, threads);
  }

  template <class Schedule> ESTOC_DEVICE void consume(Schedule& schedule, u32 warp) const {
    const u32 consumer = warp / 4;
    const Mma mma{warp % g.tile_warps};
    Writer writer(shared_ + g.strip_offset + warp * Writer::bytes_per_warp);
    Ring stages = ring();
    Work work{};
    for (u32 count = 0; schedule.next(work); ++count) {
      if (g.pingpong && count % 2 != consumer) {
        stages.skip(work.steps);
        continue;
      }
      if (count < 2) arch::wait_for_previous_kernel();
      const auto& arguments = schedule.arguments();
      const auto to =
          destination_of<g.strip.scattered>(arguments, work, {work.problem, work.row + mma.first_row(), work.column});
      typename Writer::template Prepared<typename Schedule::Epilogue> epilogue(schedule.epilogue(), to);
      auto scales = Parts::scales(arguments, work, to.origin);
      // Otherwise the first step overwrites the sums. A residue may have no step.
      typename Mma::Accumulators sums;
      if constexpr (g.promoted || g.conv.residues) mma.clear(sums);
      if constexpr (g.pingpong) arch::mbarrier_wait(turn(consumer), (count / 2 + consumer + 1) % 2);

      // Where one group of multiplies stays in flight, each step frees the stage before it.
      u32 previous = 0;
      ESTOC_NO_UNROLL
      for (int step = 0; step < work.steps; ++step) {
        stages.wait();
        if constexpr (const int k = work.k + step * g.depth; g.ragged_k)
          trim(stages.stage(), work.k_first - k, work.k_end - k, consumer);
        mma.multiply(sums, a_tile(stages.stage()), b_tile(stages.stage()), step, scales,
                     [&] { stages.release(stages.stage()); });
        if (!g.promoted && step > 0) stages.release(previous);
        previous = stages.stage();
        stages.advance();
        if constexpr (g.defer_stores) writer.flush(arguments.d, step + 1 < work.steps ? 1 : Writer::strips);
      }
      if constexpr (g.conv.residues) arch::sync_warp();  // with no step, a lane might not have seen its turn yet
      if (g.pingpong && arch::lane_index() == 0) arch::mbarrier_arrive(turn(1 - consumer));
      if constexpr (!g.promoted) {
        mma.wait_for_all(sums);
        if (!g.conv.residues || work.steps > 0) stages.release(previous);
      }

      if (!schedule.complete(sums, work)) continue;
      if constexpr (g.defer_stores)
        writer.hold(sums, epilogue, to);
      else
        writer.write(sums, epilogue, to);
    }
    if constexpr (g.defer_stores) writer.flush(schedule.arguments().d);
    writer.finish();
  }
};

}  // namespace estoc::detail
