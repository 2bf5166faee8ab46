// The main loop for GPUs and inputs without wgmma. Every warp both loads and multiplies. While one stage is multiplied,
// cp.async fills all the others, and the fragments of the next step are already on their way into registers.
#pragma once

#include <estoc/kernel/concepts.hpp>
#include <estoc/kernel/multistage/layout.hpp>

namespace estoc::detail {

template <MultistageLayout layout, class Arguments, concepts::CpAsyncOperand A, concepts::CpAsyncOperand B,
          concepts::FragmentMma<Arguments> Mma, concepts::TileScheduler Scheduler,
          concepts::SyncWriter<Arguments> Writer>
class MultistageMainLoop {
 public:
  ESTOC_DEVICE static void run(Scheduler scheduler) {
    arch::wait_for_previous_kernel();
    arch::let_next_kernel_start();
    for (WorkTile work{}; scheduler.next(work); arch::sync_block()) {
      compute(scheduler, work);
      if constexpr (!layout.persistent) return;
    }
  }

 private:
  static constexpr int fragments_per_stage = layout.warps.tile.k / Mma::depth, stages_ahead = layout.stages - 1;

  struct Fragments {
    typename Mma::A a;
    typename Mma::B b;
  };

  ESTOC_DEVICE MultistageMainLoop(const Arguments& arguments, u32 warp)
      : a_(arguments.a),
        b_(arguments.b),
        row_(warp / layout.warps.count.n % layout.warps.count.m * Mma::rows),
        column_(warp % layout.warps.count.n * Mma::columns),
        k_(warp / (layout.warps.count.m * layout.warps.count.n) % layout.warps.count.k * layout.warps.tile.k) {}

  ESTOC_DEVICE static void compute(const Scheduler& scheduler, const WorkTile& work) {
    const Arguments& arguments = scheduler.arguments();
    const u32 warp = arch::warp_index();
    MultistageMainLoop block(arguments, warp);
    const Coordinate origin{work.batch, work.row + int(block.row_),
                            work.column + Writer::result_column(int(block.column_))};
    typename Mma::Accumulators accumulators{};
    block.accumulate(accumulators, work, Mma::begin_tile(arguments, work, origin));
    Mma::end_tile(accumulators, arguments, work, origin, int(block.k_));
    if (!scheduler.fixup(accumulators.values, work)) return;
    const Writer writer(block.shared_, warp);
    writer.write(accumulators, scheduler.epilogue(), Writer::destination(arguments, work, origin));
  }

  // Here a stage is its address.
  ESTOC_DEVICE static typename A::Tile a_tile(arch::SharedAddress stage) { return {stage}; }
  ESTOC_DEVICE static typename B::Tile b_tile(arch::SharedAddress stage) { return {stage + A::Tile::bytes}; }

  // Past the end of K it brings zeros, which keeps branches out of the loop.
  ESTOC_DEVICE void load_stage(arch::SharedAddress stage, int part, int parts) {
    a_.load(a_tile(stage), part, parts);
    b_.load(b_tile(stage), part, parts);
    if (part + 1 < parts) return;
    a_.advance();
    b_.advance();
    arch::cp_async_commit();
  }

  ESTOC_DEVICE Fragments load_fragments(arch::SharedAddress stage, int index) const {
    Fragments fragments;
    fragments.a.load(a_tile(stage), row_, k_, index);
    fragments.b.load(b_tile(stage), column_, k_, index);
    return fragments;
  }

  ESTOC_DEVICE static void wait_for_oldest_stage() {
    arch::cp_async_wait<stages_ahead - 1>();
    arch::sync_block();
  }

  // Leaves shared memory free for the writer.
  ESTOC_DEVICE void accumulate(typename Mma::Accumulators& accumulators, const WorkTile& work,
                               typename Mma::TileState state) {
    a_.seek(work, work.row);
    b_.seek(work, work.column);
    const arch::SharedAddress last = shared_ + stages_ahead * layout.stage_bytes;
    ESTOC_NO_UNROLL
    for (arch::SharedAddress stage = shared_; stage < last; stage += layout.stage_bytes) load_stage(stage, 0, 1);
    wait_for_oldest_stage();

    // The barrier comes before a stage's last multiply, whose fragments are then already in registers.
    arch::SharedAddress current = shared_, free = last;
    Fragments fragments = load_fragments(current, 0);
    ESTOC_NO_UNROLL
    for (int left = work.steps; left > 0; --left) {
      typename Mma::StageAccumulators partial{};
      ESTOC_UNROLL
      for (int i = 0; i < fragments_per_stage; ++i) {
        constexpr int parts = greater(fragments_per_stage - 1, 1);
        if (i < parts) load_stage(free, i, parts);
        if (i + 1 == fragments_per_stage) {
          wait_for_oldest_stage();
          free = current;
          current = current == last ? shared_ : current + layout.stage_bytes;
        }
        const Fragments next = load_fragments(current, (i + 1) % fragments_per_stage);
        Mma::multiply(accumulators, partial, fragments.a, fragments.b);
        fragments = next;
      }
      Mma::end_stage(accumulators, partial, state);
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
