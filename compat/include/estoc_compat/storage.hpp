// Arrays of any element type, packed ones included.
#pragma once

#include <cstddef>
#include <estoc_compat/numbers.hpp>

namespace cutlass {

template <class T> struct ReferenceFactory {
  ESTOC_HOST_DEVICE static decltype(auto) get(std::remove_const_t<T>* array, std::int64_t index) {
    return estoc::element(array, index);
  }
  ESTOC_HOST_DEVICE static decltype(auto) get(const T* array, std::int64_t index) {
    return estoc::element(array, index);
  }
};

// It has no constructor, so it can be __shared__.
template <class T, int N, int Align = 16> class AlignedBuffer {
 public:
  static constexpr int kCount = N, kAlign = Align, kBytes = int(estoc::bytes_for<T>(N));

  ESTOC_HOST_DEVICE T* data() { return reinterpret_cast<T*>(bytes_); }
  [[nodiscard]] ESTOC_HOST_DEVICE const T* data() const { return reinterpret_cast<const T*>(bytes_); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr std::size_t size() const { return N; }

 private:
  alignas(Align) unsigned char bytes_[kBytes];
};

}  // namespace cutlass
