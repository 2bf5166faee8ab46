// Hopper's main loop. One producer thread fills a ring of stages and one or two consumer warpgroups drain it, for as
// many tiles as the schedule yields. `Parts` names the operands, the multiply, the schedule and the writer.
#pragma once

#include <estoc/epilogue/destination.hpp>
#include <estoc/kernel/geometry.hpp>
#include <estoc/operand/block_scales.hpp>
#include <estoc/operand/tma_matrix.hpp>
#include <estoc/scheduler/work.hpp>
#include <estoc/tile/pipeline.hpp>

namespace estoc::detail {

template <Geometry g, class Parts> class WarpSpecialized {
 public:
  template <class Schedule> ESTOC_DEVICE static void run(Schedule schedule) {
    const WarpSpecialized block(cluster_position<Parts::tiling>(schedule.arguments()));
    const u32 warp = arch::warp_index();
    block.set_up(schedule.arguments(), warp);
    // The consumers find their first work again later, as keeping it would make the largest tiles spill.
    Schedule ahead = schedule;
    Work work{};
    const bool has_work = (g.fetches_ahead || warp == g.consumer_warps) && ahead.next(work);
    arch::sync_block();
    // The producer could start loading before it waits, but an H100 can then hang.
    const bool opens_reduce_buffer =
        g.reduce_buffer.exists() && !g.reduce_buffer.reuses_stages && schedule.arguments().order.slices.value > 1;
    const bool meets_cluster = block.place_.blocks() > 1 || opens_reduce_buffer;
    if (meets_cluster) arch::cluster_arrive<true>();
    if constexpr (g.fetches_ahead)
      if (has_work && warp < g.consumer_warps) prefetch_l2(ahead.arguments(), work);
    if (meets_cluster) arch::cluster_wait();
    if (warp >= g.consumer_warps) {
      if constexpr (g.producer_registers != 0) arch::release_registers<g.producer_registers>();
      if (warp == g.consumer_warps && arch::elect_one()) block.produce(ahead, work, has_work);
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
  using Ring = Pipeline<g.stages, g.cluster_blocks()>;

  ESTOC_DEVICE explicit WarpSpecialized(ClusterPosition place) : place_(place) {}

  ClusterPosition place_;
  arch::SharedAddress shared_ = arch::shared_address(arch::shared_memory());

  ESTOC_DEVICE typename A::Tile a_tile(u32 stage) const { return {shared_ + stage * g.stage_bytes}; }
  ESTOC_DEVICE typename B::Tile b_tile(u32 stage) const { return {a_tile(stage).base + A::Tile::bytes}; }
  ESTOC_DEVICE Ring ring() const { return Ring(shared_ + g.barrier_offset, place_.blocks()); }
  ESTOC_DEVICE arch::SharedAddress turn(u32 consumer) const {
    return shared_ + g.barrier_offset + Ring::shared_bytes + 8 * consumer;
  }

  ESTOC_DEVICE void set_up(const auto& arguments, u32 warp) const {
    if (warp == 0) {
      if (arch::elect_one()) {
        for (u32 consumer = 0; g.pingpong && consumer < 2; ++consumer)
          arch::mbarrier_init(turn(consumer), g.tile_warps);
        if (g.reduce_buffer.exists()) arch::mbarrier_init(shared_ + g.reduce_buffer.barrier_offset, 1);
      }
      ring().init(g.tile_warps);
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

  // A row of the cluster's blocks shares A, and a column shares B.
  template <class Arguments> ESTOC_DEVICE Operands operands_for(const Arguments& arguments, const Work& work) const {
    const u32 row = place_.row(), column = place_.column(), down = 1U << place_.m;
    const u32 first_row = (place_.m == 0 ? 0xff : place_.m == 1 ? 0x55 : 0x11) & ((1U << place_.blocks()) - 1);
    Operands operands{A(arguments.a, Multicast{column, u16(first_row << row), place_.n}),
                      B(arguments.b, Multicast{row, u16(((1U << down) - 1) << column * down), place_.m})};
    operands.a.seek(work, work.row);
    operands.b.seek(work, work.column);
    return operands;
  }

  // Memory would stand idle while one kernel ends and the next starts, so the consumers ask L2 for the first stages
  // before they wait. The tiles that need the same ones take turns.
  ESTOC_DEVICE static void prefetch_l2(const auto& arguments, const Work& work) {
    constexpr int threads = g.consumer_warps * arch::warp_size, columns = g.result_columns();
    A::prefetch_l2(arguments.a, work, work.row,
                   PrefetchShare{work.column / columns, ceil_div(work.columns, columns), threads});
    B::prefetch_l2(arguments.b, work, work.column,
                   PrefetchShare{work.row / g.rows, ceil_div(work.rows, +g.rows), threads});
  }

  // A kernel that streams an operand lets the next one start just in time to fetch ahead: any sooner, and L2 would
  // drop those lines again. Returns the step for that, or -1 for at once.
  ESTOC_DEVICE static int step_to_let_next_start(const auto& arguments, const Work& work) {
    if (arguments.a.hint == arch::L2Hint::normal && arguments.b.hint == arch::L2Hint::normal) return -1;
    // Blocks drift apart. If some have ended when the next kernel starts, its blocks crowd into their places.
    constexpr int fewest_steps_left = 4;
    return work.steps - greater(work.steps / 12, +fewest_steps_left);
  }

  template <class Schedule> ESTOC_DEVICE void produce(Schedule& schedule, Work work, bool more) const {
    Ring stages = ring();
    const int step_for_next_kernel = g.may_stream && more ? step_to_let_next_start(schedule.arguments(), work) : -1;
    arch::wait_for_previous_kernel();
    if (step_for_next_kernel < 0) arch::let_next_kernel_start();
    for (; more; more = schedule.next(work)) {
      auto [a, b] = operands_for(schedule.arguments(), work);
      ESTOC_NO_UNROLL
      for (int step = 0; step < work.steps; ++step) {
        if (g.may_stream && step == step_for_next_kernel) arch::let_next_kernel_start();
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

  // Nothing hides the last tile's epilogue. So the second consumer leaves the tensor cores to the first from this step
  // on, and catches up while the first one stores. -1 for never.
  template <class Schedule> ESTOC_DEVICE static int step_to_give_way(const Schedule& schedule, const Work& work) {
    constexpr int lead = lesser(g.stages - 1, 3);
    if constexpr (g.staggers && requires { schedule.has_ended(); })
      if (schedule.has_ended()) return work.steps - lead;
    return -1;
  }

  template <class Schedule> ESTOC_DEVICE void consume(Schedule& schedule, u32 warp) const {
    constexpr int giving_way = 3, consumer_threads = g.consumer_warps * arch::warp_size;  // a barrier
    const u32 consumer = warp / 4;
    const Mma mma{warp % g.tile_warps};
    Writer writer(shared_ + g.subtile_offset + warp * Writer::bytes_per_warp);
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
          destination_of<g.subtile.scattered>(arguments, work, {work.problem, work.row + mma.first_row(), work.column});
      typename Writer::template Prepared<typename Schedule::Epilogue> epilogue(schedule.epilogue(), to);
      auto scales = Parts::scales(arguments, work, to.origin);
      // Otherwise the first step overwrites the sums. A stride phase may have no step.
      typename Mma::Accumulators sums;
      if constexpr (g.promoted || g.conv.stride_phases) mma.clear(sums);
      if constexpr (g.pingpong) arch::mbarrier_wait(turn(consumer), (count / 2 + consumer + 1) % 2);
      const int give_way_at = step_to_give_way(schedule, work);

      // Where one group of multiplies stays in flight, each step frees the stage before it.
      u32 previous = 0;
      ESTOC_NO_UNROLL
      for (int step = 0; step < work.steps; ++step) {
        if (step == give_way_at && consumer == 1) arch::barrier_sync(giving_way, consumer_threads);
        stages.wait();
        if constexpr (const int k = work.k + step * g.depth; g.ragged_k)
          trim(stages.stage(), work.k_first - k, work.k_end - k, consumer);
        mma.multiply(sums, a_tile(stages.stage()), b_tile(stages.stage()), step, scales,
                     [&] { stages.release(stages.stage()); });
        if (!g.promoted && step > 0) stages.release(previous);
        previous = stages.stage();
        stages.advance();
        if constexpr (g.defer_stores) writer.flush(arguments.d, step + 1 < work.steps ? 1 : Writer::subtiles);
      }
      if (give_way_at >= 0 && consumer == 0) arch::barrier_arrive(giving_way, consumer_threads);
      if constexpr (g.conv.stride_phases) arch::sync_warp();  // with no step, a lane might not have seen its turn yet
      if (g.pingpong && arch::lane_index() == 0) arch::mbarrier_arrive(turn(1 - consumer));
      if constexpr (!g.promoted) {
        mma.wait_for_all(sums);
        if (!g.conv.stride_phases || work.steps > 0) stages.release(previous);
      }

      if constexpr (g.conv.has_extra_terms()) Parts::drop_extra_terms(sums, arguments, work, to.origin);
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
