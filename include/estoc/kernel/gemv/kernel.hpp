// The GEMV kernel, for products with no reuse. A group of threads multiplies one row of A by a few columns of B, and
// its threads split K. Groups are numbered across batches, so small matrices fill a block together.
#pragma once

#include <estoc/kernel/gemv/layout.hpp>
#include <estoc/kernel/main_kernel.hpp>
#include <estoc/tile/gemv.hpp>

namespace estoc::detail {

template <KernelSpec spec> class Gemv {
 public:
  template <class Arguments, class Epilogue>
  ESTOC_DEVICE static void run(const Arguments& arguments, const Epilogue& epilogue) {
    const Gemv block{arguments.k_threads_log2};
    arch::wait_for_previous_kernel();
    arch::let_next_kernel_start();
    const ThreadWork thread_work = block.work_of_thread(arguments);
    Accumulators acc = {};
    block.multiply(acc, thread_work, arguments);
    if (block.k_threads() <= (k_major ? arch::warp_size : 1))
      block.reduce_in_warp(acc, thread_work, arguments, epilogue);
    else
      block.reduce_in_block(acc, arguments, epilogue);
  }

  int k_threads_log2;  // of the threads in a group
  arch::SharedAddress shared = arch::shared_address(arch::shared_memory());

 private:
  using A = TypeOf<spec.a.stored>;
  using B = TypeOf<spec.b.stored>;
  using Acc = TypeOf<spec.accumulator()>;
  using D = TypeOf<spec.d.type>;
  // For coalescing, consecutive threads are in one group if B is K-major, and in different groups if it is MN-major.
  static constexpr bool k_major = spec.b.major == arch::Major::k;

  using Accumulators = Acc[spec.tile.n];

  struct ThreadWork {
    WorkUnit work;
    u32 index;  // in the group
    bool exists;
  };

  [[nodiscard]] ESTOC_DEVICE u32 k_threads() const { return 1U << k_threads_log2; }
  [[nodiscard]] ESTOC_DEVICE u32 groups() const { return gemv_threads >> k_threads_log2; }
  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress slot(u32 thread, u32 column) const {
    return shared + (thread * gemv_shared_pitch(spec) + column) * u32(sizeof(Acc));
  }

  template <class Arguments> [[nodiscard]] ESTOC_DEVICE ThreadWork work_of_thread(const Arguments& arguments) const {
    const u32 thread = threadIdx.x, group = k_major ? thread >> k_threads_log2 : thread & (groups() - 1);
    const u32 unit = blockIdx.x * groups() + group;
    return {arguments.order[unit], k_major ? thread & (k_threads() - 1) : (thread << k_threads_log2) / gemv_threads,
            unit < arguments.order.units};
  }

  template <class Arguments>
  ESTOC_DEVICE void multiply(Accumulators& acc, const ThreadWork& thread_work, const Arguments& arguments) const {
    if (!thread_work.exists) return;
    const WorkUnit& work = thread_work.work;
    const StridedView &a = arguments.a.view, &b = arguments.b.view;
    const GemvOperands<A, B> operands{a.address<const A>({work.batch, work.row, 0}),
                                      a.column_stride,
                                      b.address<const B>({work.batch, 0, 0}),
                                      b.column_stride,
                                      b.row_stride,
                                      arguments.b.rows};
    const GemvRange range{work.k_begin * spec.tile.k, lesser(work.k_end * spec.tile.k, arguments.a.columns),
                          int(thread_work.index), int(k_threads())};
    gemv_accumulate<spec.tile.k, spec.b.major, spec.alignment>(acc, operands, work.column * spec.tile.n, range);
  }

  // A butterfly reduction in which each partner keeps half of the `count` columns, so every round has half the shuffles
  // of the one before.
  template <int count = spec.tile.n, u32 mask = 1, class Arguments, class Epilogue>
  ESTOC_DEVICE void reduce_in_warp(Accumulators& acc, ThreadWork thread_work, const Arguments& arguments,
                                   const Epilogue& epilogue, int first = 0) const {
    if constexpr (k_major && mask < arch::warp_size) {
      if (mask < k_threads()) {
        constexpr int skipped = count % 2 == 0 ? count / 2 : 0;
        const bool upper = (thread_work.index & mask) != 0;
        ESTOC_UNROLL
        for (int j = 0; j < count - skipped; ++j) {
          const Acc low = acc[j], high = acc[j + skipped];
          acc[j] = plus(upper ? high : low, from_lane_xor(upper ? low : high, mask));
        }
        thread_work.exists = thread_work.exists && (skipped != 0 || !upper);
        return reduce_in_warp<count - skipped, 2 * mask>(acc, thread_work, arguments, epilogue,
                                                         first + (upper ? skipped : 0));
      }
    }
    if (thread_work.exists)
      write<count>(acc, thread_work.work, thread_work.work.column * spec.tile.n + first, arguments.d, epilogue);
  }

  template <int count, class Epilogue>
  ESTOC_DEVICE static void write(const Acc* acc, const WorkUnit& work, int column, const MatrixArgument& d,
                                 const Epilogue& epilogue) {
    constexpr int width = power_of_two_in(count, 16 / sizeof(D));
    D* const to = d.view.address<D>({work.output, work.row, column});
    const bool vectorized = width > 1 && d.view.column_stride == 1 && column + count <= d.columns &&
                            low_bits_of(to) % sizeof(Vector<D, width>) == 0;
    ESTOC_UNROLL
    for (int j = 0; j < count; j += width) {
      decltype(apply_epilogue(epilogue, acc[0], acc[0], Coordinate{})) results[width] = {};
      ESTOC_UNROLL
      for (int v = 0; v < width; ++v)
        if (accepts_any_accumulator<Epilogue> || column + j + v < d.columns)
          results[v] = apply_epilogue(epilogue, acc[j + v], acc[j + v],
                                      Coordinate{work.batch, work.row, lesser(column + j + v, d.columns - 1)});
      const Vector<D, width> vector = rounded<D>(results);
      if (vectorized) {
        arch::store_if(true, reinterpret_cast<Vector<D, width>*>(to + j), vector);
        continue;
      }
      ESTOC_UNROLL
      for (int v = 0; v < width; ++v)
        if (column + j + v < d.columns) to[(j + v) * d.view.column_stride] = vector.values[v];
    }
  }

  template <class Arguments, class Epilogue>
  ESTOC_DEVICE void reduce_in_block(const Accumulators& acc, const Arguments& arguments,
                                    const Epilogue& epilogue) const {
    ESTOC_UNROLL
    for (int j = 0; j < spec.tile.n; ++j) arch::store_shared(slot(threadIdx.x, j), acc[j]);
    arch::sync_block();
    ESTOC_NO_UNROLL
    for (u32 output = threadIdx.x; output < groups() * spec.tile.n; output += gemv_threads) {
      const u32 group = output / spec.tile.n, j = output % spec.tile.n, unit = blockIdx.x * groups() + group;
      if (unit >= arguments.order.units) return;
      const WorkUnit work = arguments.order[unit];
      Acc sum = 0;
      for (u32 index = 0; index < k_threads(); ++index)
        sum = plus(sum, arch::load_shared<Acc>(
                            slot(k_major ? (group << k_threads_log2) + index : index * groups() + group, j)));
      write<1>(&sum, work, work.column * spec.tile.n + int(j), arguments.d, epilogue);
    }
  }
};

template <KernelSpec spec> struct FamilyKernel<spec, Family::gemv> {
  ESTOC_DEVICE static void run(const auto& parameters) { Gemv<spec>::run(parameters.arguments, parameters.epilogue); }
};

}  // namespace estoc::detail
