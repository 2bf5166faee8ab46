#include "jit/cache.hpp"

#include <chrono>

#include "jit/cache_entry.hpp"
#include "jit/cache_folder.hpp"
#include "jit/embedded_headers.hpp"
#include "support/environment.hpp"

namespace estoc::detail {
namespace {

namespace fs = std::filesystem;

fs::path kernels_path() {
  const fs::path root = cache_directory();
  return root.empty() ? root : root / "kernels-v1";  // the version of the entry format
}

class CachedKernel {
 public:
  CachedKernel(const KernelSource& source, const std::string& toolchain)
      : key_(text(toolchain, '\n', embedded_headers_digest(), '\n', source.code, '\0')),
        name_(source.name + '-' + checksum(key_)) {}

  [[nodiscard]] bool is_trusted() const { return folder_.is_trusted(); }
  [[nodiscard]] std::optional<std::string> read() const { return binary_in(folder_.read(name_).value_or(""), key_); }

  void write(const std::string& binary) const {
    if (const std::error_code error = folder_.write(name_, entry_of(key_, binary)))
      return log_line("could not store ", kernels_path() / name_, ": ", error.message());
    folder_.trim(max_bytes_);
  }

 private:
  u64 max_bytes_ = u64(cache_limit_mib()) << 20;
  CacheFolder folder_{kernels_path()};
  std::string key_, name_;
};

}  // namespace

fs::path cache_directory() {
  if (const fs::path chosen = environment("ESTOC_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const fs::path caches = environment("XDG_CACHE_HOME"); caches.is_absolute()) return caches / "estoc";
  if (const fs::path home = environment("HOME"); home.is_absolute()) return home / ".cache" / "estoc";
  return {};
}

int cache_limit_mib() { return environment_integer("ESTOC_CACHE_MIB", 1024, 1, 1 << 30); }

bool can_use_cache() { return CacheFolder(kernels_path()).is_trusted(); }

bool has_cached_binary(const KernelSource& source, const std::string& toolchain) {
  const CachedKernel kernel(source, toolchain);
  if (!kernel.is_trusted())
    raise<ArgumentError>("the kernel cache ", kernels_path(),
                         " cannot be made, or other users can write it; fix that, or set ESTOC_CACHE_DIR");
  return kernel.read().has_value();
}

std::string cached_binary(const KernelSource& source, const std::string& toolchain,
                          const std::function<std::string()>& compile) {
  const CachedKernel kernel(source, toolchain);
  if (auto binary = kernel.read()) return *std::move(binary);

  const auto start = std::chrono::steady_clock::now();
  std::string binary = compile();
  log_line("compiled ", source.name, " in ",
           std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(), " s");
  if (kernel.is_trusted())
    kernel.write(binary);
  else
    log_line("not using the cache at ", kernels_path(), ": it cannot be made, or other users can write it");
  return binary;
}

}  // namespace estoc::detail
