#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <system_error>

namespace estoc::detail {

// The contents appear by a rename, so a reader sees the old file or the new one, and a failure leaves the old one.
// With `durable` that also holds across a loss of power.
inline std::error_code replace_file(const std::filesystem::path& path, std::string_view contents, bool durable) {
  std::string temporary = path.string() + ".XXXXXX";
  const int descriptor = mkstemp(temporary.data());
  if (descriptor < 0) return {errno, std::generic_category()};
  std::error_code error;
  const auto check = [&](bool succeeded) {
    if (!succeeded && !error) error.assign(errno, std::generic_category());
  };
  check(fchmod(descriptor, 0644) == 0);
  while (!error && !contents.empty()) {
    const ssize_t written = write(descriptor, contents.data(), contents.size());
    check(written >= 0);
    if (written > 0) contents.remove_prefix(written);
  }
  if (durable) check(fsync(descriptor) == 0);
  check(close(descriptor) == 0);
  if (!error) check(rename(temporary.c_str(), path.c_str()) == 0);
  if (error) unlink(temporary.c_str());
  return error;
}

}  // namespace estoc::detail
