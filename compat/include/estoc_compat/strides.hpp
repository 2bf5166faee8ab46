// CUTLASS 3 gives a matrix as three strides: of its rows, its columns and its batch. B counts as N x K.
#pragma once

#include <estoc_compat/cute.hpp>
#include <estoc_compat/layout.hpp>

namespace cutlass {
namespace detail {

using RowMajorStride = cute::Stride<std::int64_t, cute::_1, std::int64_t>;
using ColumnMajorStride = cute::Stride<cute::_1, std::int64_t, std::int64_t>;

// A stride stands for itself. A pointer to a layout stands for an array with a stride for each product of a group.
template <class Tag, bool is_b> struct StrideOf {
  using type = Tag;
};
template <class Tag, bool is_b>
  requires is_plain<Tag>
struct StrideOf<Tag, is_b> {
  using type = std::conditional_t<std::is_same_v<Tag, layout::RowMajor> != is_b, RowMajorStride, ColumnMajorStride>;
};
template <class Tag, bool is_b>
  requires is_plain<Tag>
struct StrideOf<Tag*, is_b> {
  using type =
      std::conditional_t<std::is_same_v<Tag, layout::RowMajor> != is_b, cute::Stride<std::int64_t, cute::_1, cute::_0>*,
                         cute::Stride<cute::_1, std::int64_t, cute::_0>*>;
};

template <class Stride, std::size_t index>
inline constexpr bool is_unit = std::is_same_v<std::tuple_element_t<index, std::remove_pointer_t<Stride>>, cute::_1>;

template <class Stride, bool is_b> struct LayoutOf {
  static_assert(is_unit<Stride, 0> || is_unit<Stride, 1>, "one of a matrix's first two strides must be cute::_1");
  using type = std::conditional_t<is_unit<Stride, 1> != is_b, layout::RowMajor, layout::ColumnMajor>;
};

template <class Tag> using TagToStrideA_t = typename StrideOf<Tag, false>::type;
template <class Tag> using TagToStrideB_t = typename StrideOf<Tag, true>::type;
template <class Tag> using TagToStrideC_t = TagToStrideA_t<Tag>;
template <class Stride> using StrideToLayoutTagA_t = typename LayoutOf<Stride, false>::type;
template <class Stride> using StrideToLayoutTagB_t = typename LayoutOf<Stride, true>::type;
template <class Stride> using StrideToLayoutTagC_t = StrideToLayoutTagA_t<Stride>;

}  // namespace detail

namespace gemm {

// NOLINTBEGIN(misc-unused-using-decls)
using cutlass::detail::TagToStrideA_t, cutlass::detail::TagToStrideB_t, cutlass::detail::TagToStrideC_t;
namespace detail {
using cutlass::detail::StrideToLayoutTagA_t, cutlass::detail::StrideToLayoutTagB_t,
    cutlass::detail::StrideToLayoutTagC_t;
}
// NOLINTEND(misc-unused-using-decls)

}  // namespace gemm

// For matrices without gaps. A single matrix gets a batch stride of 0.
template <class Stride>
ESTOC_HOST_DEVICE Stride make_cute_packed_stride(Stride stride, cute::Shape<int, int, int> shape) {
  const std::int64_t rows = get<0>(shape), columns = get<1>(shape);
  if constexpr (detail::is_unit<Stride, 1>)
    get<0>(stride) = columns;
  else
    get<1>(stride) = rows;
  if constexpr (std::is_integral_v<std::tuple_element_t<2, Stride>>)
    get<2>(stride) = get<2>(shape) > 1 ? rows * columns : 0;
  return stride;
}

}  // namespace cutlass

// For the products of a group.
namespace cute {

template <class Row, class Column, class Batch>
ESTOC_HOST_DEVICE std::int64_t pitch_of(const Stride<Row, Column, Batch>& stride) {
  return std::is_same_v<Column, _1> ? std::int64_t(get<0>(stride)) : std::int64_t(get<1>(stride));
}

}  // namespace cute
