// Copies A into the type and the order along K that a quantized weight needs.
#pragma once

#include <estoc/core/config.hpp>
#include <estoc/kernel/utility/row_grid.hpp>
#include <estoc/spec/operand_spec.hpp>

namespace estoc::detail {

template <GatherSpec spec> ESTOC_DEVICE void gather(const GatherArguments& arguments) {
  using From = TypeOf<spec.from>;
  using To = TypeOf<spec.to>;
  constexpr int count = 16 / sizeof(To);
  for_each_vector(arguments.grid, [&](Coordinate at) {
    const GroupOffsets& groups = arguments.row_groups;
    const int matrix =
        spec.reorders && groups.count != 0 ? lesser(groups.group_of(at.row), groups.count - 1) : at.batch;
    const int row_of_a = arguments.rows.exist() ? arguments.rows[at.row] : at.row;
    Vector<To, count> vector;
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      Coordinate from{at.batch, row_of_a, at.column * count + i};
      bool exists = from.column < arguments.row_length;
      if constexpr (spec.reorders)
        from.column = arch::load_if(exists, arguments.order.address<const int>({matrix, 0, from.column}));
      exists = exists && row_of_a >= 0 && u32(from.column) < u32(arguments.columns);
      const From value = arch::load_if(exists, arguments.from.address<const From>(from));
      from = {at.batch, at.row, from.column / scale_block};  // the scales have been gathered
      if constexpr (spec.scales.exists())
        vector.values[i] =
            To(arch::widen(value) *
               float(arch::load_if(exists, arguments.scales.address<const TypeOf<spec.scales.type>>(from))));
      else if constexpr (spec.from != spec.to)
        vector.values[i] = To(arch::widen(value));
      else
        vector.values[i] = value;
    }
    const i64 row = i64(at.batch) * arguments.grid.rows.value + at.row;
    arch::store_if(true, static_cast<Vector<To, count>*>(arguments.to) + row * arguments.grid.vectors + at.column,
                   vector);
  });
}

}  // namespace estoc::detail
