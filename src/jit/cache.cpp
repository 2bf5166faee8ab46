// An entry is its checksum in 16 hex digits, its whole key, a zero byte, and the binary. It appears by a rename, so
// readers never see a part of one, and processes that race for it each write the same thing.
#include "jit/cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <iomanip>
#include <optional>

#include "jit/embedded_headers.hpp"
#include "support/environment.hpp"
#include "support/files.hpp"

namespace estoc::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* folder_name = "kernels-v1";  // the version of the entry format
constexpr std::size_t checksum_digits = 16, largest_entry = std::size_t{1} << 28;

// FNV-1a. It finds damage and names files; the key itself is compared in full.
std::string checksum(std::string_view bytes) {
  u64 hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ u8(byte)) * 0x100000001b3;
  return text(std::hex, std::setfill('0'), std::setw(checksum_digits), hash);
}

// Entries are code that will run, so the folder must be one that only this user can write.
std::optional<fs::path> trusted_folder() {
  const fs::path root = cache_directory();
  fs::path folder = root / folder_name;
  if (root.empty()) return {};
  std::error_code ignored;
  fs::create_directories(root, ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  if (stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
      (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0)
    return folder;
  log_line("not using the cache at ", folder, ": it cannot be made, or other users can write it");
  return {};
}

std::optional<std::string> read_entry(const fs::path& path, const std::string& key) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error || size <= checksum_digits + key.size() || size > largest_entry) return {};
  std::string entry(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(entry.data(), std::streamsize(size))) return {};
  const std::string_view body = std::string_view(entry).substr(checksum_digits);
  if (!body.starts_with(key) || !entry.starts_with(checksum(body))) return {};
  return std::string(body.substr(key.size()));
}

std::string key_of(const KernelSource& source, const std::string& toolchain) {
  return text(toolchain, '\n', embedded_headers_digest(), '\n', source.code, '\0');
}

std::string entry_name(const KernelSource& source, const std::string& key) { return source.name + '-' + checksum(key); }

void write_entry(const fs::path& path, const std::string& body) {
  if (replace_file(path, checksum(body) + body, false)) log_line("could not store ", path);
}

}  // namespace

fs::path cache_directory() {
  if (const fs::path chosen = environment("ESTOC_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const fs::path caches = environment("XDG_CACHE_HOME"); caches.is_absolute()) return caches / "estoc";
  if (const fs::path home = environment("HOME"); home.is_absolute()) return home / ".cache" / "estoc";
  return {};
}

bool has_cached_binary(const KernelSource& source, const std::string& toolchain) {
  const std::string key = key_of(source, toolchain);
  const std::optional<fs::path> folder = trusted_folder();
  if (!folder)
    raise<ArgumentError>("the kernel cache ", cache_directory() / folder_name,
                         " cannot be made, or other users can write it; mend that, or set ESTOC_CACHE_DIR");
  return read_entry(*folder / entry_name(source, key), key).has_value();
}

std::string cached_binary(const KernelSource& source, const std::string& toolchain,
                          const std::function<std::string()>& compile) {
  const std::string key = key_of(source, toolchain);
  const std::optional<fs::path> folder = trusted_folder();
  const fs::path path = folder.value_or("") / entry_name(source, key);
  if (folder)
    if (auto binary = read_entry(path, key)) return *std::move(binary);

  const auto start = std::chrono::steady_clock::now();
  std::string binary = compile();
  log_line("compiled ", source.name, " in ",
           std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(), " s");
  if (folder) write_entry(path, key + binary);
  return binary;
}

}  // namespace estoc::detail
