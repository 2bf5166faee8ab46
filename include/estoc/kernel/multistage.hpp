// The main loop for GPUs and types without wgmma. Every warp loads and multiplies; all but one of the stages are in
// flight, and so are the fragments of the next step.
#pragma once

#include <estoc/epilogue/destination.hpp>
#include <estoc/kernel/geometry.hpp>
#include <estoc/operand/block_scales.hpp>
#include <estoc/scheduler/work.hpp>

namespace estoc::detail {

template <Geometry g, class Parts> class Multistage {
 public:
  // A block takes at most one unit, except under stream-K.
  template <class Schedule> ESTOC_DEVICE static void run(Schedule schedule) {
    arch::wait_for_previous_kernel();
    arch::let_next_kernel_start();
    for (Work work{}; schedule.next(work); arch::sync_block()) {
      compute(schedule, work);
      if constexpr (!g.stream_k) return;
    }
  }

 private:
  using A = typename Parts::A;
  using B = typename Parts::B;
  using Mma = typename Parts::Mma;
  static constexpr int steps = g.warps.tile.k / Mma::depth, ahead = g.stages - 1;

  struct Fragments {
    typename Mma::A a;
    typename Mma::B b;
  };

  template <class Arguments>
  ESTOC_DEVICE Multistage(const Arguments& arguments, u32 warp)
      : a_(arguments.a),
        b_(arguments.b),
        row_(warp / g.warps.count.n % g.warps.count.m * Mma::rows),
        column_(warp % g.warps.count.n * Mma::columns),
        k_(warp / (g.warps.count.m * g.warps.count.n) % g.warps.count.k * g.warps.tile.k) {}

  template <class Schedule> ESTOC_DEVICE static void compute(const Schedule& schedule, const Work& work) {
    const auto& arguments = schedule.arguments();
    const u32 warp = arch::warp_index();
    Multistage block(arguments, warp);
    const Coordinate origin{work.problem, work.row + int(block.row_),
                            work.column + int(block.column_) / (g.gated ? 2 : 1)};
    typename Mma::Sums sums{};
    block.accumulate(sums, work, Parts::scales(arguments, work, origin));
    if constexpr (g.conv.has_extra_terms()) Parts::drop_extra_terms(sums, arguments, work, origin, int(block.k_));
    if (!schedule.complete(sums, work)) return;
    const typename Parts::Writer writer(block.shared_, warp);
    writer.write(sums, schedule.epilogue(), destination_of<g.staging.scattered>(arguments, work, origin));
  }

  // A stage is named by its address.
  ESTOC_DEVICE static typename A::Tile a_tile(arch::SharedAddress stage) { return {stage}; }
  ESTOC_DEVICE static typename B::Tile b_tile(arch::SharedAddress stage) { return {stage + A::Tile::bytes}; }

  // Past the end it brings zeros, which keeps branches out of the loop.
  ESTOC_DEVICE void fetch(arch::SharedAddress stage, int part, int parts) {
    a_.load(a_tile(stage), part, parts);
    b_.load(b_tile(stage), part, parts);
    if (part + 1 < parts) return;
    a_.advance();
    b_.advance();
    arch::cp_async_commit();
  }

  ESTOC_DEVICE Fragments read(arch::SharedAddress stage, int step) const {
    Fragments fragments;
    fragments.a.load(a_tile(stage), row_, k_, step);
    fragments.b.load(b_tile(stage), column_, k_, step);
    return fragments;
  }

  ESTOC_DEVICE static void wait_for_oldest_stage() {
    arch::cp_async_wait<ahead - 1>();
    arch::sync_block();
  }

  // Leaves shared memory free for other uses.
  template <class Scales> ESTOC_DEVICE void accumulate(typename Mma::Sums& sums, const Work& work, Scales scales) {
    a_.seek(work, work.row);
    b_.seek(work, work.column);
    const arch::SharedAddress last = shared_ + ahead * g.stage_bytes;
    ESTOC_NO_UNROLL
    for (arch::SharedAddress stage = shared_; stage < last; stage += g.stage_bytes) fetch(stage, 0, 1);
    wait_for_oldest_stage();

    // The barrier comes before a stage's last step, whose fragments are then already in registers.
    arch::SharedAddress current = shared_, free = last;
    Fragments fragments = read(current, 0);
    ESTOC_NO_UNROLL
    for (int left = work.steps; left > 0; --left) {
      [[maybe_unused]] Conditional<g.promoted, typename Mma::Sums, char> partial{};
      ESTOC_UNROLL
      for (int step = 0; step < steps; ++step) {
        constexpr int parts = greater(steps - 1, 1);
        if (step < parts) fetch(free, step, parts);
        if (step + 1 == steps) {
          wait_for_oldest_stage();
          free = current;
          current = current == last ? shared_ : current + g.stage_bytes;
        }
        const Fragments next = read(current, (step + 1) % steps);
        if constexpr (g.promoted)
          Mma::multiply(partial, fragments.a, fragments.b);
        else
          Mma::multiply(sums, fragments.a, fragments.b);
        fragments = next;
      }
      if constexpr (g.promoted) {
        scales.enter(work.steps - left);
        constexpr int columns = Mma::Sums::own_columns;
        const auto term_at = [&](int i) {
          const int row = i / columns, column = i % columns;
          return PromotedTerm{sums.values[row][column], partial.values[row][column], row, column};
        };
        scales.template promote<Mma::Sums::own_rows * columns>(term_at, [](bool /*is_last*/) {});
      }
    }
    arch::cp_async_wait<0>();
    arch::sync_block();
  }

  arch::SharedAddress shared_ = arch::shared_address(arch::shared_memory());
  A a_;
  B b_;
  u32 row_, column_, k_;  // where the warp's part of a stage starts
};

}  // namespace estoc::detail
