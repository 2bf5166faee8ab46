// The asm operand lists of wgmma. Inline PTX cannot name an array of registers, so each N needs its own list.
#pragma once

// clang-format off
// ESTOC_WG_g(F) applies F to g groups of four accumulators.
#define ESTOC_WG_1(F) F(0, 1, 2, 3)
#define ESTOC_WG_2(F) ESTOC_WG_1(F) F(4, 5, 6, 7)
#define ESTOC_WG_3(F) ESTOC_WG_2(F) F(8, 9, 10, 11)
#define ESTOC_WG_4(F) ESTOC_WG_3(F) F(12, 13, 14, 15)
#define ESTOC_WG_5(F) ESTOC_WG_4(F) F(16, 17, 18, 19)
#define ESTOC_WG_6(F) ESTOC_WG_5(F) F(20, 21, 22, 23)
#define ESTOC_WG_7(F) ESTOC_WG_6(F) F(24, 25, 26, 27)
#define ESTOC_WG_8(F) ESTOC_WG_7(F) F(28, 29, 30, 31)
#define ESTOC_WG_9(F) ESTOC_WG_8(F) F(32, 33, 34, 35)
#define ESTOC_WG_10(F) ESTOC_WG_9(F) F(36, 37, 38, 39)
#define ESTOC_WG_11(F) ESTOC_WG_10(F) F(40, 41, 42, 43)
#define ESTOC_WG_12(F) ESTOC_WG_11(F) F(44, 45, 46, 47)
#define ESTOC_WG_13(F) ESTOC_WG_12(F) F(48, 49, 50, 51)
#define ESTOC_WG_14(F) ESTOC_WG_13(F) F(52, 53, 54, 55)
#define ESTOC_WG_15(F) ESTOC_WG_14(F) F(56, 57, 58, 59)
#define ESTOC_WG_16(F) ESTOC_WG_15(F) F(60, 61, 62, 63)
#define ESTOC_WG_17(F) ESTOC_WG_16(F) F(64, 65, 66, 67)
#define ESTOC_WG_18(F) ESTOC_WG_17(F) F(68, 69, 70, 71)
#define ESTOC_WG_19(F) ESTOC_WG_18(F) F(72, 73, 74, 75)
#define ESTOC_WG_20(F) ESTOC_WG_19(F) F(76, 77, 78, 79)
#define ESTOC_WG_21(F) ESTOC_WG_20(F) F(80, 81, 82, 83)
#define ESTOC_WG_22(F) ESTOC_WG_21(F) F(84, 85, 86, 87)
#define ESTOC_WG_23(F) ESTOC_WG_22(F) F(88, 89, 90, 91)
#define ESTOC_WG_24(F) ESTOC_WG_23(F) F(92, 93, 94, 95)
#define ESTOC_WG_25(F) ESTOC_WG_24(F) F(96, 97, 98, 99)
#define ESTOC_WG_26(F) ESTOC_WG_25(F) F(100, 101, 102, 103)
#define ESTOC_WG_27(F) ESTOC_WG_26(F) F(104, 105, 106, 107)
#define ESTOC_WG_28(F) ESTOC_WG_27(F) F(108, 109, 110, 111)
#define ESTOC_WG_29(F) ESTOC_WG_28(F) F(112, 113, 114, 115)
#define ESTOC_WG_30(F) ESTOC_WG_29(F) F(116, 117, 118, 119)
#define ESTOC_WG_31(F) ESTOC_WG_30(F) F(120, 121, 122, 123)
#define ESTOC_WG_32(F) ESTOC_WG_31(F) F(124, 125, 126, 127)

// For each width: its groups, then the numbers of the eight operands that follow the accumulators.
#define ESTOC_WG_COMMON_WIDTHS(X, F) \
  X(F, 1, 4, 5, 6, 7, 8, 9, 10, 11) X(F, 2, 8, 9, 10, 11, 12, 13, 14, 15) \
  X(F, 3, 12, 13, 14, 15, 16, 17, 18, 19) X(F, 4, 16, 17, 18, 19, 20, 21, 22, 23) \
  X(F, 6, 24, 25, 26, 27, 28, 29, 30, 31) X(F, 8, 32, 33, 34, 35, 36, 37, 38, 39) \
  X(F, 10, 40, 41, 42, 43, 44, 45, 46, 47) X(F, 12, 48, 49, 50, 51, 52, 53, 54, 55) \
  X(F, 14, 56, 57, 58, 59, 60, 61, 62, 63) X(F, 16, 64, 65, 66, 67, 68, 69, 70, 71) \
  X(F, 18, 72, 73, 74, 75, 76, 77, 78, 79) X(F, 20, 80, 81, 82, 83, 84, 85, 86, 87) \
  X(F, 22, 88, 89, 90, 91, 92, 93, 94, 95) X(F, 24, 96, 97, 98, 99, 100, 101, 102, 103) \
  X(F, 26, 104, 105, 106, 107, 108, 109, 110, 111) X(F, 28, 112, 113, 114, 115, 116, 117, 118, 119) \
  X(F, 30, 120, 121, 122, 123, 124, 125, 126, 127) X(F, 32, 128, 129, 130, 131, 132, 133, 134, 135)
#define ESTOC_WG_FLOAT_WIDTHS(X, F) \
  X(F, 5, 20, 21, 22, 23, 24, 25, 26, 27) X(F, 7, 28, 29, 30, 31, 32, 33, 34, 35) \
  X(F, 9, 36, 37, 38, 39, 40, 41, 42, 43) X(F, 11, 44, 45, 46, 47, 48, 49, 50, 51) \
  X(F, 13, 52, 53, 54, 55, 56, 57, 58, 59) X(F, 15, 60, 61, 62, 63, 64, 65, 66, 67) \
  X(F, 17, 68, 69, 70, 71, 72, 73, 74, 75) X(F, 19, 76, 77, 78, 79, 80, 81, 82, 83) \
  X(F, 21, 84, 85, 86, 87, 88, 89, 90, 91) X(F, 23, 92, 93, 94, 95, 96, 97, 98, 99) \
  X(F, 25, 100, 101, 102, 103, 104, 105, 106, 107) X(F, 27, 108, 109, 110, 111, 112, 113, 114, 115) \
  X(F, 29, 116, 117, 118, 119, 120, 121, 122, 123) X(F, 31, 124, 125, 126, 127, 128, 129, 130, 131)

// Applies X to each width that accumulators of type Sum can have, with the macro that makes their operands.
#define ESTOC_WG_EACH(X) \
  if constexpr (detail::is_same<Sum, int>) { ESTOC_WG_COMMON_WIDTHS(X, ESTOC_WG_INTS) } \
  else { ESTOC_WG_COMMON_WIDTHS(X, ESTOC_WG_FLOATS) ESTOC_WG_FLOAT_WIDTHS(X, ESTOC_WG_FLOATS) }

#define ESTOC_WG_FLOATS(i, j, k, l) , "+f"(d[i]), "+f"(d[j]), "+f"(d[k]), "+f"(d[l])
#define ESTOC_WG_INTS(i, j, k, l) , "+r"(d[i]), "+r"(d[j]), "+r"(d[k]), "+r"(d[l])
#define ESTOC_WG_NAMES(i, j, k, l) ,%i,%j,%k,%l  // NOLINT(bugprone-macro-parentheses): PTX text
#define ESTOC_WG_DROP_FIRST_(first, ...) __VA_ARGS__
#define ESTOC_WG_DROP_FIRST(...) ESTOC_WG_DROP_FIRST_(__VA_ARGS__)
#define ESTOC_WG_QUOTE_(...) #__VA_ARGS__
#define ESTOC_WG_QUOTE(...) ESTOC_WG_QUOTE_(__VA_ARGS__)
// clang-format on
