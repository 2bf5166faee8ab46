// Instruction text is built at compile time and spliced in through the "C" constraint.
#pragma once

#include <estoc/core/number.hpp>

namespace estoc::detail {

struct PtxText {
  char chars[64]{};

  ESTOC_HOST_DEVICE constexpr PtxText& operator<<(const char* text) {
    char* end = chars;
    while (*end != 0) ++end;
    while (*text != 0) *end++ = *text++;
    return *this;
  }
  ESTOC_HOST_DEVICE constexpr PtxText& operator<<(int value) {
    for (int power = 100; power > 0; power /= 10) {
      const char digit[] = {char('0' + value / power % 10), 0};
      if (value >= power || power == 1) *this << digit;
    }
    return *this;
  }
  ESTOC_HOST_DEVICE constexpr PtxText& operator<<(DType type) { return *this << "." << name_of(type); }
};

// The constraint takes only an array variable, not a member, so the characters are copied into one.
template <PtxText text, int... index> struct Spliced : Spliced<text, index..., sizeof...(index)> {};
template <PtxText text, int... index>
  requires(text.chars[sizeof...(index)] == 0)
struct Spliced<text, index...> {
  static constexpr char value[] = {text.chars[index]..., 0};
};

}  // namespace estoc::detail
