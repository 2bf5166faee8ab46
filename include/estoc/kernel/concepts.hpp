// The four parts that a main loop is given. A loop uses only what this file describes, so it needs no change for a new
// operand source, element type, way of dividing the work, or epilogue.
#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/scheduler/scheduler_base.hpp>

namespace estoc::detail::concepts {

template <class T, class Expected>
concept Is = is_same<T, Expected>;

// Operand: fills its part of each stage. It is made from its kernel argument.

template <class T>
concept Operand = requires(T operand, const WorkTile& work, int first_row) {
  T::Tile::bytes;                 // its part of a stage
  operand.seek(work, first_row);  // to the first stage of a tile
  operand.advance();              // to the next stage
};

// One thread loads it, and the bytes land on an mbarrier. Its static prefetch_descriptor(argument) warms the tensor
// map's cache. Only kernels whose layout has `prefetches_l2` call prefetch_l2(argument, work, first_row, share).
template <class T>
concept TmaOperand = Operand<T> && requires(T operand, typename T::Tile tile, arch::SharedAddress barrier) {
  { operand.bytes() } -> Is<u32>;  // that the next load brings
  operand.load(tile, barrier);
};

// A TmaOperand with `is_copied_by_threads` is loaded by all the layout's `gathering_threads` instead, each of which
// arrives.
template <class T>
concept CopiedOperand = TmaOperand<T> && T::is_copied_by_threads;

// All threads of the block copy it, in parts that the loop spreads between its MMAs.
template <class T>
concept CpAsyncOperand =
    Operand<T> && requires(T operand, typename T::Tile tile, int part, int parts) { operand.load(tile, part, parts); };

// Mma: multiplies stages into accumulators. It owns operand transforms, block scales and promotion.

template <class T, class Arguments>
concept Mma = requires(typename T::Accumulators& accumulators, const Arguments& arguments, const WorkTile& work,
                       Coordinate origin) {
  { T::begin_tile(arguments, work, origin) } -> Is<typename T::TileState>;  // what it keeps between steps
  T::end_tile(accumulators, arguments, work, origin, 0);                    // after the last step
};

// Reads shared memory by itself, and may go on after `multiply` has returned. If the layout has scales, their threads
// make a ScaleLoader for each tile, and call its load(step, slot, barrier).
template <class T, class Arguments, class ATile, class BTile>
concept AsyncMma =
    Mma<T, Arguments> && requires(T mma, typename T::Accumulators& accumulators, ATile a, BTile b, u32 step, u32 slot,
                                  typename T::TileState state, void (*release_stage)()) {
      T::leaves_stage_in_flight;
      T::needs_zeros;
      { mma.first_row() } -> Is<int>;
      mma.clear(accumulators);
      state.enter(slot);  // before each multiply
      mma.multiply(accumulators, a, b, step, state, release_stage);
      mma.wait_for_all(accumulators, state, step != 0);
    };

// Multiplies fragments that the loop has loaded into registers.
template <class T, class Arguments>
concept FragmentMma =
    Mma<T, Arguments> && requires(typename T::Accumulators& accumulators, typename T::StageAccumulators partial,
                                  typename T::A a, typename T::B b, typename T::TileState state) {
      T::rows + T::columns + T::depth;  // of one warp's multiply
      T::multiply(accumulators, partial, a, b);
      T::end_stage(accumulators, partial, state);
    };

// TileScheduler: yields the block's work, and holds the kernel's arguments. Each role of a block walks its own copy.

template <class T>
concept TileScheduler = requires(T scheduler, WorkTile work, float (&accumulators)[1][4], arch::SharedAddress shared) {
  T::tiling;
  T::may_be_empty;        // a tile can have no steps
  T::may_cut_stages;      // its range of K can start or end inside a stage
  T::needs_cluster_sync;  // before the first tile, if K is split: the slices arrive on each other's barriers
  T::needs_whole_warp;    // to call `next` together
  scheduler.arguments();
  scheduler.epilogue();
  T::init_barriers(shared);
  { scheduler.next(work) } -> Is<bool>;
  { scheduler.is_last_tile() } -> Is<bool>;  // false if it cannot tell
  // Adds the partial sums of other blocks, and says whether this block writes the tile.
  { scheduler.fixup(accumulators, work) } -> Is<bool>;
};

// Writer: applies the epilogue to a warp's accumulators, and stores the result by write(accumulators, epilogue, to).

template <class T, class Arguments>
concept Writer = requires(const Arguments& arguments, const WorkTile& work, Coordinate origin) {
  T::bytes_per_warp;  // of shared memory
  T::destination(arguments, work, origin);
};

// Lasts for all the block's tiles, so its stores can overlap the next main loop. It takes the epilogue as a
// Prepared<Epilogue>, which is made before the main loop, and can load its inputs in after_step(step, steps).
template <class T, class Arguments>
concept AsyncWriter = Writer<T, Arguments> && requires(T writer, const MatrixArgument& output, bool is_last_step) {
  T::prefetch_descriptor(output);
  writer.after_step(output, is_last_step);
  writer.drain(output);
};

// Is given the loop's stages as scratch memory.
template <class T, class Arguments>
concept SyncWriter = Writer<T, Arguments> && requires(int column) {
  { T::result_column(column) } -> Is<int>;
};

}  // namespace estoc::detail::concepts
