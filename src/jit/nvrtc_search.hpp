// Which NVRTC to use, of the several that wheels and toolkits may have brought.
#pragma once

#include <string>
#include <vector>

#include "support/shared_library.hpp"

namespace estoc::detail {

// Files to try before the system's own search, such as those of NVIDIA's wheel.
void suggest_nvrtc(std::vector<std::string> paths);

struct FoundNvrtc {
  SharedLibrary library;
  int major = 0, minor = 0;

  [[nodiscard]] std::string version_name() const { return text(major, '.', minor); }
};

// The first that is new enough, and whose kernels the driver can load. Failing that, one that is too new for the
// driver, which can still fill a cache for another machine. Throws if there is neither.
FoundNvrtc find_nvrtc();

// How to get one for a driver of this version: 1000 * major + 10 * minor, or 0 for no driver.
std::string nvrtc_remedy(int driver_version);

}  // namespace estoc::detail
