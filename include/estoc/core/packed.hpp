// Integers narrower than a byte. A value takes a byte of its own, but an array of them is packed, low bits first, and
// is reached through `element`.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc {

template <int width, bool is_signed> struct NarrowInteger {
  u8 bits;

  NarrowInteger() = default;
  // Keeps the low bits.
  ESTOC_HOST_DEVICE constexpr explicit NarrowInteger(int value) : bits(u8(value & ((1 << width) - 1))) {}
  ESTOC_HOST_DEVICE constexpr operator int() const { return is_signed ? bits - (bits >> (width - 1) << width) : bits; }
};

using s4 = NarrowInteger<4, true>;
using u4 = NarrowInteger<4, false>;
using b1 = NarrowInteger<1, false>;

// The bits that an element takes in an array.
template <class T> inline constexpr int bits_of = 8 * sizeof(T);
template <int width, bool is_signed> inline constexpr int bits_of<NarrowInteger<width, is_signed>> = width;
template <int width, bool is_signed> inline constexpr int bits_of<const NarrowInteger<width, is_signed>> = width;

template <class T> ESTOC_HOST_DEVICE constexpr i64 bytes_for(i64 count) { return ceil_div<i64>(count * bits_of<T>, 8); }

// Writing reads and rewrites the whole byte, so two threads must not write neighbours at once.
template <class T> class PackedReference {
 public:
  ESTOC_HOST_DEVICE PackedReference(T* array, i64 index)
      : byte_(array + index / per_byte), shift_(int(index % per_byte) * bits_of<T>) {}
  PackedReference(const PackedReference&) = default;

  ESTOC_HOST_DEVICE operator T() const { return T(byte_->bits >> shift_); }
  ESTOC_HOST_DEVICE PackedReference& operator=(T value) {
    byte_->bits = u8((byte_->bits & ~(T(-1).bits << shift_)) | value.bits << shift_);
    return *this;
  }
  // Copies the value, as a plain reference would.
  ESTOC_HOST_DEVICE PackedReference& operator=(const PackedReference& other) {  // NOLINT(*-unhandled-self-assignment)
    *this = T(other);
    return *this;
  }

 private:
  static constexpr int per_byte = 8 / bits_of<T>;

  T* byte_;
  int shift_;
};

// array[index] for any type: a plain reference, or for a packed type a PackedReference, or its value if it is const.
template <class T> ESTOC_HOST_DEVICE decltype(auto) element(T* array, i64 index) {
  if constexpr (bits_of<T> >= 8)
    return array[index];
  else
    return PackedReference<T>(array, index);
}
template <class T>
  requires(bits_of<T> < 8)
ESTOC_HOST_DEVICE T element(const T* array, i64 index) {
  return PackedReference<T>(const_cast<T*>(array), index);
}

}  // namespace estoc
