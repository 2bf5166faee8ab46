// An epilogue applied along one of a thread's rows, in which it holds two neighbours of every eight columns.
#pragma once

#include <estoc/epilogue/functors.hpp>
#include <estoc/operand/matrix_argument.hpp>

namespace estoc::detail {

template <class Epilogue> class RowEpilogue {
 public:
  ESTOC_DEVICE RowEpilogue(const Epilogue& /*epilogue*/, const MatrixArgument& output, Coordinate first)
      : first_{first.batch, lesser(first.row, output.rows - 1), first.column}, last_column_(output.columns - 1) {}

  ESTOC_DEVICE void prefetch(const Epilogue& /*epilogue*/, int /*columns*/) const {}

  // `offset` counts columns from the first.
  template <class Sum> ESTOC_DEVICE auto apply(const Epilogue& epilogue, Sum first, Sum second, int offset) const {
    return Vector<decltype(epilogue(first, first_)), 2>{
        {epilogue(first, at(offset)), epilogue(second, at(offset + 1))}};
  }

 private:
  [[nodiscard]] ESTOC_DEVICE Coordinate at(int offset) const {
    return {first_.batch, first_.row, lesser(first_.column + offset, last_column_)};
  }

  Coordinate first_;
  int last_column_;
};

template <class Scalar, class C, bool paired> class RowEpilogue<Linear<Scalar, C, paired>> {
 public:
  using Epilogue = Linear<Scalar, C, paired>;

  ESTOC_DEVICE RowEpilogue(const Epilogue& epilogue, const MatrixArgument& output, Coordinate first)
      : next_(epilogue.c.template address<const C>({first.batch, lesser(first.row, output.rows - 1), first.column})),
        columns_left_(output.columns - first.column) {}

  // The four lanes that share a row take every fourth 64 bytes of it.
  ESTOC_DEVICE void prefetch(const Epilogue& epilogue, int columns) const {
    constexpr int step = 64 / sizeof(C);
    ESTOC_NO_UNROLL
    for (int offset = arch::lane_index() % 4 * step; offset < lesser(columns, columns_left_); offset += 4 * step)
      arch::prefetch_l2(next_ + offset * epilogue.c.column_stride);
  }

  // Offsets must come in order: 0, 8, 16 and so on.
  template <class Sum>
  ESTOC_DEVICE Vector<Scalar, 2> apply(const Epilogue& epilogue, Sum first, Sum second, int offset) {
    using Both = Vector<C, 2>;
    Both both;
    const i64 stride = paired ? 1 : epilogue.c.column_stride;
    if constexpr (paired)
      both = arch::load_if(offset < columns_left_, reinterpret_cast<const Both*>(next_));
    else
      both = {
          {arch::load_if(offset < columns_left_, next_), arch::load_if(offset + 1 < columns_left_, next_ + stride)}};
    next_ += 8 * stride;
    return {{epilogue.combine(first, both.values[0]), epilogue.combine(second, both.values[1])}};
  }

 private:
  const C* next_;
  int columns_left_;
};

}  // namespace estoc::detail
