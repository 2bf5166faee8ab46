// The headers that kernels include, built into the library by cmake/EmbedHeaders.cmake.
#pragma once

#include <span>

namespace estoc::detail {

struct EmbeddedHeader {
  const char* name;
  const char* text;
};

std::span<const EmbeddedHeader> embedded_headers();

// SHA-256 of them all.
const char* embedded_headers_digest();

}  // namespace estoc::detail
