// A cache entry yields exactly the binary that was stored, or nothing.
#include "jit/cache_entry.hpp"

#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace estoc::detail;
  const std::string key("key", sizeof "key"), bytes(data, size);
  if (const auto binary = binary_in(bytes, key); binary && entry_of(key, *binary) != bytes) std::abort();
  if (size < 2) return 0;

  // The fuzzer rarely guesses a checksum, so the input is also stored as a binary, and its entry is then corrupted.
  std::string entry = entry_of(key, bytes);
  if (binary_in(entry, key) != bytes) std::abort();
  const std::size_t offset = estoc::u8(data[0]) * entry.size() / 256;
  if (binary_in(std::string_view(entry).substr(0, offset), key)) std::abort();
  entry[offset] = char(entry[offset] ^ data[1]);
  if (data[1] != 0 && binary_in(entry, key)) std::abort();
  return 0;
}
