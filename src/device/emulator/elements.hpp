// Decodes the tensor cores' operands, whose type is a run-time value.
#pragma once

#include <cstring>

#include <estoc/core/number.hpp>

namespace estoc::detail::emulated {

template <class T, class Value> void decode_as(const void* from, int count, Value* to) {
  for (int i = 0; i < count; ++i) {
    T value;
    if constexpr (bits_of<T> < 8)
      value = element(static_cast<const T*>(from), i);
    else
      std::memcpy(&value, static_cast<const char*>(from) + i * sizeof value, sizeof value);
    to[i] = Value(value);  // NOLINT(bugprone-signed-char-misuse): s8 is a number
  }
}

template <class Value> void decode(DType type, const void* from, int count, Value* to) {
  switch (type) {
    case DType::f16: return decode_as<f16>(from, count, to);
    case DType::bf16: return decode_as<bf16>(from, count, to);
    case DType::f32: return decode_as<float>(from, count, to);
    case DType::f64: return decode_as<double>(from, count, to);
    case DType::tf32: return decode_as<tf32>(from, count, to);
    case DType::e4m3: return decode_as<e4m3>(from, count, to);
    case DType::e5m2: return decode_as<e5m2>(from, count, to);
    case DType::s8: return decode_as<s8>(from, count, to);
    case DType::u8: return decode_as<u8>(from, count, to);
    case DType::s32: return decode_as<int>(from, count, to);
    case DType::s4: return decode_as<s4>(from, count, to);
    case DType::u4: return decode_as<u4>(from, count, to);
    case DType::b1: return decode_as<b1>(from, count, to);
    case DType::e8m0:
    case DType::c64:
    case DType::c128:
    case DType::s64: return;  // no instruction multiplies them
  }
}

}  // namespace estoc::detail::emulated
