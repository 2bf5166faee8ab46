// Hopper's main loop. One producer thread fills a ring of stages and one or two consumer warpgroups drain it, for as
// many tiles as the schedule yields. `Parts` names the operands, the multiply, the schedule and the writer.
#pragma once

#include <estoc/kernel/geometry.hpp>
#include <estoc/operand/tma_matrix.hpp>
#include <estoc/schedule/tile_order.hpp>
#include <estoc/tile/pipeline.hpp>

namespace estoc::detail {

template <Geometry g, class Parts> class WarpSpecialized {
 public:
  template <class Arguments, class Epilogue>
  ESTOC_DEVICE static void run(const Arguments& arguments, const Epilogue& epilogue) {
    const WarpSpecialized block;
    const u32 warp = arch::warp_index();
    if (warp == 0) {
      if (g.pingpong && arch::lane_index() < 2) arch::mbarrier_init(block.turn(arch::lane_index()), g.tile_warps);
      block.ring().init(g.tile_warps);
    } else if (warp == 1 && arch::elect_one()) {
      A::prefetch(arguments.a);
      B::prefetch(arguments.b);
      Writer::prefetch(arguments.d);
    }
    arch::sync_block();
    if constexpr (blocks > 1) {
      arch::cluster_arrive<true>();
      arch::cluster_wait();
    }

    if (warp >= g.consumer_warps) {
      if constexpr (g.producer_registers != 0) arch::release_registers<g.producer_registers>();
      if (warp == g.consumer_warps && arch::elect_one()) block.produce(arguments);
    } else {
      if constexpr (g.consumer_registers != 0) arch::acquire_registers<g.consumer_registers>();
      block.consume(arguments, epilogue, warp);
    }
  }

 private:
  using A = typename Parts::A;
  using B = typename Parts::B;
  using Mma = typename Parts::Mma;
  using Schedule = typename Parts::Schedule;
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

  template <class Arguments> ESTOC_DEVICE void produce(const Arguments& arguments) const {
    // Ranks run down the cluster's columns. A row of blocks shares A, and a column shares B.
    const u32 row = Schedule::row_in_cluster(), column = Schedule::column_in_cluster();
    constexpr u32 first_column = (1U << g.cluster.m) - 1, first_row = ((1U << blocks) - 1) / first_column;
    A a(arguments.a, Sharing{column, u16(first_row << row)});
    B b(arguments.b, Sharing{row, u16(first_column << column * g.cluster.m)});
    Schedule schedule(arguments.order);
    Ring stages = ring();

    Work work{};
    bool more = schedule.next(work);  // overlaps the previous kernel
    arch::wait_for_previous_kernel();
    arch::let_next_kernel_start();
    for (; more; more = schedule.next(work)) {
      a.seek(work.problem, work.row * g.rows, work.k_begin);
      b.seek(work.problem, work.column * g.columns, work.k_begin);
      ESTOC_NO_UNROLL
      for (int k = work.k_begin; k < work.k_end; ++k) {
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

  template <class Arguments, class Epilogue>
  ESTOC_DEVICE void consume(const Arguments& arguments, const Epilogue& epilogue, u32 warp) const {
    const u32 consumer = warp / 4;
    const Mma mma{warp % g.tile_warps};
    Writer writer(arguments.d, shared_ + g.strip_offset + warp * Writer::bytes_per_warp);
    Schedule schedule(arguments.order);
    Ring stages = ring();

    Work work{};
    for (u32 count = 0; schedule.next(work); ++count) {
      if constexpr (g.pingpong) {
        if (count % 2 != consumer) {
          stages.skip(work.k_end - work.k_begin);
          continue;
        }
        arch::mbarrier_wait(turn(consumer), (count / 2 + consumer + 1) % 2);
      }
      if (count < 2) arch::wait_for_previous_kernel();
      const Coordinate origin{work.problem, work.row * g.rows + mma.first_row(), work.column * g.columns};
      writer.prepare(epilogue, origin);

      // Where one group of multiplies stays in flight, each step frees the stage before it.
      typename Mma::Accumulators sums;
      mma.begin(sums);
      u32 previous = 0;
      ESTOC_NO_UNROLL
      for (int k = work.k_begin; k < work.k_end; ++k) {
        stages.wait();
        mma.multiply(sums, a_tile(stages.stage()), b_tile(stages.stage()), k == work.k_begin);
        if (Mma::waits || k > work.k_begin) stages.release(Mma::waits ? stages.stage() : previous);
        previous = stages.stage();
        stages.advance();
        if constexpr (g.defer_stores) writer.flush(k + 1 < work.k_end ? 1 : Writer::strips);
      }
      if (g.pingpong && arch::lane_index() == 0) arch::mbarrier_arrive(turn(1 - consumer));
      if constexpr (!Mma::waits) {
        mma.wait_for_all(sums);
        stages.release(previous);
      }

      if constexpr (g.defer_stores)
        writer.hold(sums, epilogue, origin, work.output);
      else
        writer.write(sums, epilogue, origin, work.output);
    }
    if constexpr (g.defer_stores) writer.flush();
    writer.finish();
  }
};

}  // namespace estoc::detail
