// Copies that bring an array into the form that a kernel takes.
#pragma once

#include <estoc_compat/kernel_choice.hpp>

namespace cutlass::detail {

template <class Visit> __global__ void for_each_element_kernel(estoc::detail::RowGrid grid, Visit visit) {
  estoc::detail::for_each_vector(grid, visit);
}

// Calls visit(at) on the GPU, for each coordinate in a batch of matrices.
template <class Visit> void for_each_element(i64 batches, i64 rows, i64 columns, Visit visit, TemplateStream stream) {
  using namespace estoc::detail;
  if (batches == 0 || rows == 0 || columns == 0) return;
  const RowGrid grid = row_grid(batches, rows, columns);
  estoc::launch_on<for_each_element_kernel<Visit>>(stream.handle, utility_shape(grid.blocks, stream.multiprocessors()),
                                                   grid, visit);
}

template <class Bits> struct CopyElement {
  estoc::detail::StridedView from, to;
  const int* rows;

  ESTOC_DEVICE void operator()(estoc::Coordinate at) const {
    estoc::detail::ImageCoordinate place{at}, source{at};
    if (rows != nullptr) source.row = rows[at.row];
    *to.address<Bits>(place) = source.row >= 0 ? *from.address<const Bits>(source) : Bits(0);
  }
};

// For two arrays of one shape, with up to five dimensions. If there are `rows`, they index the last but one of `from`.
template <int bytes>
void copy_strided(const estoc::Tensor& from, const estoc::Tensor& to, const int* rows, TemplateStream stream) {
  using namespace estoc::detail;
  if (product(to.shape) == 0) return;
  const estoc::Dims batch = batch_of(to.shape, from, to);
  const auto view = [&](const estoc::Tensor& array) {
    MatrixBatch matrices = as_matrices(array, true, true, batch.size());
    matrices.row_stride = from_end(array.strides, 1, 0);  // even of a single row, which an index may move
    return view_of(matrices, batch);
  };
  for_each_element(product(batch), from_end(to.shape, 1, 0), from_end(to.shape, 0, 0),
                   CopyElement<BitsOf<bytes>>{view(from), view(to), rows}, stream);
}

// An array without gaps, in workspace, with the type and the shape of another.
class DenseArray {
 public:
  DenseArray(const estoc::Tensor& like, void* stream)
      : memory_(std::max(estoc::detail::product(like.shape), 1LL) * size_of(like.dtype), stream),
        tensor_(estoc::detail::without_memory(like.shape)) {
    tensor_.data = memory_.data();
    tensor_.dtype = like.dtype;
  }

  [[nodiscard]] const estoc::Tensor& tensor() const { return tensor_; }

 private:
  estoc::detail::TemplateWorkspace memory_;
  estoc::Tensor tensor_;
};

}  // namespace cutlass::detail
