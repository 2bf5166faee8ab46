// Host only: the work and the registers of one step of the depthwise kernel.
#pragma once

#include <estoc/kernel/depthwise/layout.hpp>

namespace estoc::detail {

struct StepCounts {
  int loads, load_registers, stores;
  int stores_in_sector;  // how many of a row's stores lie side by side
  int loaded_values;
  int row_values, carried_values;  // of the targets: those in one row, and those that the next step takes over
  int products;
};

constexpr StepCounts step_counts(const KernelSpec& spec) {
  const StencilSpec& stencil = spec.conv.stencil;
  const PatchAxis rows = patch_rows(spec.conv, spec.tile.m), columns = patch_columns(spec.conv, spec.tile.n);
  const bool dgrad = spec.conv.pass == ConvPass::dgrad, wgrad = spec.conv.pass == ConvPass::wgrad;
  const int source_vector = greater(dgrad ? stencil.y_vector : stencil.x_vector, 1);
  const int target_vector = greater(dgrad ? stencil.x_vector : stencil.y_vector, 1);
  const int source_rows = stencil.d.taps * rows.sources(), row_values = columns.targets * spec.alignment;
  const int target_accesses = rows.finished * columns.targets / target_vector;
  const int loads = source_rows * (floor_div(columns.last_source, source_vector) -
                                   floor_div(columns.first_source, source_vector) + 1) +
                    (wgrad ? target_accesses : 0);
  const int loaded = source_rows * columns.sources() * spec.alignment + (wgrad ? rows.finished * row_values : 0);
  return {.loads = loads,
          .load_registers = greater(loads, loaded * size_of(spec.a.stored) / 4),
          .stores = wgrad ? 0 : target_accesses,
          .stores_in_sector =
              wgrad || (dgrad ? stencil.x_vector : stencil.y_vector) == 0 ? 1 : columns.targets / target_vector,
          .loaded_values = loaded,
          .row_values = row_values,
          .carried_values = (rows.targets - rows.finished) * row_values,
          .products = taps_of(stencil) * spec.tile.m * spec.tile.n * spec.alignment};
}

// Of a thread, roughly. Rows are widened, and their results stored, one after another, so not all are held at once.
constexpr int depthwise_registers(const KernelSpec& spec) {
  const StencilSpec& stencil = spec.conv.stencil;
  const StepCounts step = step_counts(spec);
  const int values =
      taps_of(stencil) * spec.alignment + step.loaded_values * 2 / 3 + step.carried_values + step.row_values;
  const int addressing = 27 + 3 * stencil.d.taps;
  return values * size_of(spec.accumulator()) / 4 + step.load_registers + addressing;
}

// The kernel is compiled to fit this many in an SM's registers, so that the host can plan whole waves.
constexpr int depthwise_blocks_per_sm(const KernelSpec& spec) {
  constexpr int sm_registers = 65536, most_blocks = 10;
  return lesser(greater(sm_registers / (depthwise_threads * round_up(depthwise_registers(spec), 8)), 2), most_blocks);
}

}  // namespace estoc::detail
