// The main loop for GPUs without wgmma. Every warp loads and multiplies; all but one of the stages are in flight.
#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/kernel/geometry.hpp>
#include <estoc/schedule/tile_order.hpp>

namespace estoc::detail {

template <Geometry g, class Parts> class Multistage {
 public:
  template <class Arguments, class Epilogue>
  ESTOC_DEVICE static void run(const Arguments& arguments, const Epilogue& epilogue) {
    const u32 warp = arch::warp_index();
    const Mma mma{warp};
    Multistage block(arguments);
    Writer writer(arguments.d, block.shared_ + g.strip_offset + warp * Writer::bytes_per_warp);
    typename Parts::Schedule schedule(arguments.order);

    for (Work work{}; schedule.next(work);) {
      const Coordinate origin{work.problem, work.row * g.rows + mma.first_row(),
                              work.column * g.columns + mma.first_column()};
      writer.prepare(epilogue, origin);
      typename Mma::Accumulators sums = {};
      block.accumulate(sums, mma, work);
      arch::sync_block();  // the strips reuse the stages,
      writer.write(sums, epilogue, origin, work.output);
      arch::sync_block();  // and the next tile takes them back
    }
  }

 private:
  using A = typename Parts::A;
  using B = typename Parts::B;
  using Mma = typename Parts::Mma;
  using Writer = typename Parts::Writer;

  template <class Arguments>
  ESTOC_DEVICE explicit Multistage(const Arguments& arguments) : a_(arguments.a), b_(arguments.b) {}

  ESTOC_DEVICE typename A::Tile a_tile(u32 stage) const { return {shared_ + stage * g.stage_bytes}; }
  ESTOC_DEVICE typename B::Tile b_tile(u32 stage) const { return {a_tile(stage).base + A::Tile::bytes}; }

  // Past the end the group is empty, which keeps the count of groups in flight constant.
  ESTOC_DEVICE void fetch(u32 stage, bool more) {
    if (more) {
      a_.load(a_tile(stage));
      b_.load(b_tile(stage));
      a_.advance();
      b_.advance();
    }
    arch::cp_async_commit();
  }

  ESTOC_DEVICE void accumulate(typename Mma::Accumulators& sums, const Mma& mma, const Work& work) {
    a_.seek(work.problem, work.row * g.rows, work.k_begin);
    b_.seek(work.problem, work.column * g.columns, work.k_begin);
    constexpr int ahead = g.stages - 1;
    ESTOC_NO_UNROLL
    for (int stage = 0; stage < ahead; ++stage) fetch(stage, work.k_begin + stage < work.k_end);

    u32 current = 0, free = ahead;
    ESTOC_NO_UNROLL
    for (int k = work.k_begin; k < work.k_end; ++k) {
      arch::cp_async_wait<ahead - 1>();
      arch::sync_block();
      fetch(free, k + ahead < work.k_end);
      mma.accumulate(sums, a_tile(current), b_tile(current));
      free = current;
      current = current == ahead ? 0 : current + 1;
    }
  }

  arch::SharedAddress shared_ = arch::shared_address(arch::shared_memory());
  A a_;
  B b_;
};

}  // namespace estoc::detail
