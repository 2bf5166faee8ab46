// The product with no reuse: a group of threads takes one row of A against a few columns of B, and shares out K.
// Groups follow each other across batches, so small matrices fill a block together.
#pragma once

#include <estoc/epilogue/functors.hpp>
#include <estoc/kernel/geometry.hpp>
#include <estoc/schedule/tile_order.hpp>
#include <estoc/tile/gemv.hpp>

namespace estoc::detail {

template <Geometry g> class Gemv {
 public:
  template <class Arguments, class Epilogue>
  ESTOC_DEVICE static void run(const Arguments& arguments, const Epilogue& epilogue) {
    const Gemv block{arguments.sharers_log2};
    arch::wait_for_previous_kernel();
    arch::let_next_kernel_start();
    block.multiply(arguments);
    arch::sync_block();
    block.write(arguments, epilogue);
  }

  int sharers_log2;  // of the threads in a group
  arch::SharedAddress shared = arch::shared_address(arch::shared_memory());

 private:
  using A = TypeOf<g.inputs.a>;
  using B = TypeOf<g.inputs.b>;
  using Sum = TypeOf<sum_type(g.inputs.a)>;
  using D = TypeOf<g.output>;
  // Neighbouring threads read neighbouring memory: along K they share a group, and along N they do not.
  static constexpr bool along_k = g.b_major == arch::Major::k;

  [[nodiscard]] ESTOC_DEVICE u32 groups() const { return g.threads >> sharers_log2; }
  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress slot(u32 thread, u32 column) const {
    return shared + (thread * (g.columns | 1) + column) * u32(sizeof(Sum));
  }

  template <class Arguments> ESTOC_DEVICE void multiply(const Arguments& arguments) const {
    const u32 thread = threadIdx.x, sharers = 1U << sharers_log2;
    const u32 group = along_k ? thread >> sharers_log2 : thread & (groups() - 1);
    const u32 index = along_k ? thread & (sharers - 1) : (thread << sharers_log2) / g.threads;
    const u32 unit = blockIdx.x * groups() + group;
    if (unit >= arguments.order.units) return;
    const Unit work = arguments.order[unit];
    const StridedView &a = arguments.a.view, &b = arguments.b.view;
    const GemvOperands<A, B> operands{a.address<const A>({work.problem, work.row, 0}),
                                      a.column_stride,
                                      b.address<const B>({work.problem, 0, 0}),
                                      b.column_stride,
                                      b.row_stride,
                                      arguments.b.rows};
    const GemvRange range{work.k_begin * g.depth, lesser(work.k_end * g.depth, arguments.a.columns), int(index),
                          int(sharers)};
    Sum sums[g.columns] = {};
    gemv_accumulate<g.depth, g.b_major, g.alignment>(sums, operands, work.column * g.columns, range);
    ESTOC_UNROLL
    for (int j = 0; j < g.columns; ++j) arch::store_shared(slot(thread, j), sums[j]);
  }

  template <class Arguments, class Epilogue>
  ESTOC_DEVICE void write(const Arguments& arguments, const Epilogue& epilogue) const {
    ESTOC_NO_UNROLL
    for (u32 output = threadIdx.x; output < groups() * g.columns; output += g.threads) {
      const u32 group = output / g.columns, j = output % g.columns, unit = blockIdx.x * groups() + group;
      if (unit >= arguments.order.units) return;
      const Unit work = arguments.order[unit];
      const Coordinate at{work.problem, work.row, work.column * g.columns + int(j)};
      if (at.column >= arguments.d.columns) continue;
      Sum sum = 0;
      for (u32 index = 0; index < 1U << sharers_log2; ++index)
        sum = plus(
            sum, arch::load_shared<Sum>(slot(along_k ? (group << sharers_log2) + index : index * groups() + group, j)));
      *arguments.d.view.template address<D>({work.output, at.row, at.column}) =
          convert<D>(apply_epilogue(epilogue, sum, sum, at));
    }
  }
};

}  // namespace estoc::detail
