// Hopper's block scales. Threads of the producer bring them into shared memory under the stage's barrier, so the
// consumers never wait for global memory. TMA could not take any strides, nor a group that starts at any row.
#pragma once

#include <estoc/operand/block_scales.hpp>
#include <estoc/operand/scale_ring.hpp>
#include <estoc/operand/work_tile.hpp>
#include <estoc/tile/pipeline.hpp>

namespace estoc::detail {

template <ScaleRing ring> ESTOC_DEVICE arch::SharedAddress scale_slot(u32 slot) {
  return arch::shared_address(arch::shared_memory()) + ring.offset + slot * ring.slot_bytes();
}

// Loads the scales of one run of an operand's rows. A thread takes one of the steps that are loaded together, and in it
// every `stride`th scale.
template <ScaleRing ring, TileScales scales> class RunLoader {
 public:
  ESTOC_DEVICE RunLoader(const OperandArgument& matrix, const WorkTile& work, int first_row) : view_(matrix.scales) {
    const int row = first_row + ring.first_scale_of(threadIdx.x) * scales.rows_each;
    rows_left_ = matrix.rows - row;
    is_dense_ = view_.row_stride == 1 && matrix.rows - first_row >= count;
    if constexpr (count != 0)
      from_ = view_.address<const Stored>({work.batch, row / width, work.k / scale_block + ring.step_of(threadIdx.x)});
  }

  // `to` is the place of the thread's first scale.
  ESTOC_DEVICE void load_and_advance(arch::SharedAddress to) {
    // Constant offsets take no instructions.
    if (ring.loads_async() && rounds > 2 && is_dense_)
      load(to, 1, count);
    else
      load(to, view_.row_stride, rows_left_);
    from_ += ring.steps_together() * view_.column_stride;
  }

 private:
  using Stored = TypeOf<scales.scaling.type>;
  static constexpr int count = scales.count / scales.runs, width = greater(scales.scaling.width, 1);
  static constexpr int takers = ring.loading_threads / ring.steps_together();
  // A stride must span whole blocks of rows.
  static constexpr int stride = width == 1 ? takers : 16, rounds = ceil_div(count, stride);

  ESTOC_DEVICE static bool takes(int round) {
    const int left = lesser(count - round * stride, +stride);
    return left >= takers || ring.first_scale_of(threadIdx.x) < left;
  }

  ESTOC_DEVICE void load(arch::SharedAddress to, i64 row_stride, int rows_left) const {
    Stored loaded[greater(rounds, 1)];
    const Stored* from = from_;
    ESTOC_UNROLL
    for (int i = 0; i < rounds; ++i, from += stride * scales.rows_each / width * row_stride) {
      const bool exists = i * stride * scales.rows_each < rows_left;
      if constexpr (!ring.loads_async())
        loaded[i] = arch::load_if(takes(i) && exists, from);
      else if (takes(i))
        arch::cp_async<4>(to + 4 * i * stride, from, exists ? 4 : 0);
    }
    ESTOC_UNROLL
    for (int i = 0; i < (ring.loads_async() ? 0 : rounds); ++i)
      if (takes(i)) arch::store_shared(to + 4 * i * stride, widened<float>(loaded[i]));
  }

  const StridedView& view_;
  const Stored* from_ = nullptr;
  int rows_left_;
  bool is_dense_;
};

// For the ring's threads, during one tile.
template <ScaleRing ring> class ScaleLoader {
 public:
  // With a gate, B's second run lies in its right half.
  ESTOC_DEVICE ScaleLoader(const auto& arguments, const WorkTile& work)
      : a_(arguments.a, work, work.row),
        b_{{arguments.b, work, work.column}, {arguments.b, work, arguments.b.rows / 2 + work.column}},
        end_(work.steps - ring.step_of(threadIdx.x)) {}

  ESTOC_DEVICE void load(int step, u32 slot, arch::SharedAddress barrier) {
    if (step % ring.steps_together() == 0 && step < end_) {
      const u32 own = slot + ring.step_of(threadIdx.x);
      const arch::SharedAddress to = first_ + lesser(own, own - 2 * ring.stages) * ring.slot_bytes();
      a_.load_and_advance(to);
      ESTOC_UNROLL
      for (int run = 0; run < ring.b.runs; ++run)
        b_[run].load_and_advance(to + ring.b_offset() + 4 * run * ring.b.count / ring.b.runs);
    }
    if constexpr (ring.loads_async())
      arch::cp_async_arrive(barrier);
    else
      arch::mbarrier_arrive(barrier);
  }

 private:
  RunLoader<ring, ring.a> a_;
  RunLoader<ring, ring.b> b_[2];
  int end_;
  arch::SharedAddress first_ = scale_slot<ring>(0) + 4 * ring.first_scale_of(threadIdx.x);
};

// The scales of a warp that has 16 rows in each of `m_tiles` times 64, and all the tile's `columns`. A thread holds two
// of every eight columns.
template <ScaleRing ring, int m_tiles, int columns, int columns_per_scale = greater(ring.b.rows_each / 4, 1)>
class StagedScales
    : public StageScales<ThreadScales{ring.a.scaling, 2 * m_tiles},
                         ThreadScales{ring.b.scaling, columns / 4 / columns_per_scale}, columns_per_scale> {
 public:
  // `first_row` is the warp's, in the tile.
  ESTOC_DEVICE explicit StagedScales(u32 first_row) {
    const u32 lane = arch::lane_index();
    const auto row_offset = [&](u32 row) { return (first_row + row) / ring.a.rows_each * 4; };
    if constexpr (ring.a.count != 0) row_offset_ = in_register(row_offset(lane / 4));
    ESTOC_UNROLL
    for (int round = 0; round < check_rounds; ++round) {
      const u32 i = u32(lesser(round * arch::warp_size + int(lane), checked - 1));
      checked_offsets_[round] =
          in_register(i < rows ? row_offset(i / 16 * 64 + i % 16) : ring.b_offset() + 4 * (i - rows));
    }
  }

  // Once the step's stage is full.
  ESTOC_DEVICE void enter(u32 slot) { slot_ = scale_slot<ring>(slot); }

  // For the whole warp, once it has promoted the step before.
  ESTOC_DEVICE void read() {
    const auto at = [&](u32 offset) { return arch::load_shared<float>(slot_ + offset); };
    ESTOC_UNROLL
    for (int i = 0; i < (ring.a.count != 0 ? 2 * m_tiles : 0); ++i)
      this->of_rows_[i] = at(row_offset_ + (i / 2 * 64 + i % 2 * 8) / ring.a.rows_each * 4);
    ESTOC_UNROLL
    for (int i = 0; i < (ring.b.count != 0 ? columns / 4 / columns_per_scale : 0); ++i)
      this->of_columns_[i] =
          at(ring.b_offset() + 4 * (ring.b.rows_each == 1 ? i / 2 * 8 + arch::lane_index() % 4 * 2 + i % 2 : i));
    this->has_extreme_ = false;
    ESTOC_UNROLL
    for (int round = 0; round < check_rounds; ++round) this->check(at(checked_offsets_[round]));
    if constexpr (checked == rows) this->check(this->of_columns_[0]);
    if constexpr (ring.exists()) arch::sync_warp();  // one lane releases the slot for all
  }

 private:
  // The lanes share out the warp's scales to check them, but for one of B that would need a round of its own.
  static constexpr int rows = 16 * m_tiles;
  static constexpr int checked = ring.a.count == 0 || ring.b.count == 0             ? 0
                                 : rows % arch::warp_size == 0 && ring.b.count == 1 ? rows
                                                                                    : rows + ring.b.count;
  static constexpr int check_rounds = ceil_div(checked, +arch::warp_size);

  arch::SharedAddress slot_ = 0;
  u32 row_offset_ = 0, checked_offsets_[greater(check_rounds, 1)];
};

}  // namespace estoc::detail
