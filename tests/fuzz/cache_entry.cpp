// No bytes but those that were stored come out of a cache entry.
#include "jit/cache_entry.hpp"

#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace estoc::detail;
  const std::string key("key", sizeof "key"), bytes(data, size);
  if (const auto binary = binary_in(bytes, key); binary && entry_of(key, *binary) != bytes) std::abort();
  if (size < 2) return 0;

  // A checksum is hard to guess, so the input also serves as a binary, and as the damage to its entry.
  std::string entry = entry_of(key, bytes);
  if (binary_in(entry, key) != bytes) std::abort();
  const std::size_t place = estoc::u8(data[0]) * entry.size() / 256;
  if (binary_in(std::string_view(entry).substr(0, place), key)) std::abort();
  entry[place] = char(entry[place] ^ data[1]);
  if (data[1] != 0 && binary_in(entry, key)) std::abort();
  return 0;
}
