#include "jit/nvrtc_search.hpp"

#include <glob.h>

#include <algorithm>
#include <mutex>

#include "support/environment.hpp"

namespace estoc::detail {
namespace {

std::mutex suggestions_mutex;
std::vector<std::string> suggestions;

// This call does not initialise the driver, so a later fork is safe.
int installed_driver_version() {
  int (*const query)(int*) = SharedLibrary("libcuda.so.1").find("cuDriverGetVersion");
  int version = 0;
  return query != nullptr && query(&version) == 0 ? version : 0;
}

// For a bare name dlopen gives only one file, preferring one that is already loaded. So the folders that it would
// search are listed too.
std::vector<std::string> system_folders() {
  std::vector<std::string> folders;
  std::istringstream search_path{std::string(environment("LD_LIBRARY_PATH"))};
  for (std::string folder; std::getline(search_path, folder, ':');)
    if (!folder.empty()) folders.push_back(folder);
  for (const char* toolkit : {"CUDA_HOME", "CUDA_PATH"})
    if (!environment(toolkit).empty()) folders.push_back(text(environment(toolkit), "/lib64"));
  if (!environment("CONDA_PREFIX").empty()) folders.push_back(text(environment("CONDA_PREFIX"), "/lib"));
  glob_t toolkits{};
  if (glob("/usr/local/cuda{,-*}/lib64", GLOB_BRACE, nullptr, &toolkits) == 0)
    folders.insert(folders.end(), toolkits.gl_pathv, toolkits.gl_pathv + toolkits.gl_pathc);
  globfree(&toolkits);
  return folders;
}

std::vector<std::string> paths_to_try() {
  if (const std::string_view chosen = environment("ESTOC_NVRTC"); !chosen.empty()) return {std::string(chosen)};
  const std::scoped_lock lock(suggestions_mutex);
  std::vector<std::string> paths = suggestions;
  if (const std::string_view home = environment("HOME"); home.starts_with('/'))
    paths.push_back(text(home, "/.local/share/estoc/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"));
  const std::vector<std::string> folders = system_folders();
  for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
    paths.emplace_back(name);
    for (const std::string& folder : folders) paths.push_back(text(folder, '/', name));
  }
  return paths;
}

FoundNvrtc open_nvrtc(const std::string& path) {
  FoundNvrtc found{SharedLibrary(path)};
  if (int (*const query)(int*, int*) = found.library.find("nvrtcVersion")) query(&found.major, &found.minor);
  return found;
}

}  // namespace

void suggest_nvrtc(std::vector<std::string> paths) {
  const std::scoped_lock lock(suggestions_mutex);
  suggestions = std::move(paths);
}

// PyTorch for CUDA 12 pins an older release of the same wheel, so 12.9 goes into a folder of its own.
std::string nvrtc_remedy(int driver_version) {
  const char* install =
      driver_version / 1000 == 12
          ? "install NVRTC 12.9 with `pip install --target ~/.local/share/estoc 'nvidia-cuda-nvrtc-cu12==12.9.*'`"
          : "install NVRTC with `pip install 'estoc[cuda]'` or a CUDA toolkit of 12.9 or later";
  return text(install, environment("ESTOC_NVRTC").empty() ? ", or name its file in ESTOC_NVRTC"
                                                          : ", and unset ESTOC_NVRTC or name that file in it");
}

FoundNvrtc find_nvrtc() {
  const int driver = installed_driver_version();
  std::string too_new, too_old, first_failure;
  for (const std::string& path : paths_to_try()) {
    FoundNvrtc found = open_nvrtc(path);
    if (found.major == 0) {
      if (first_failure.empty()) first_failure = found.library ? path + " is not NVRTC" : found.library.failure();
    } else if (found.major * 100 + found.minor < 1209) {  // these serialise the wgmma instructions
      if (too_old.empty()) too_old = text("NVRTC ", found.version_name(), " (", path, ") is too old");
    } else if (driver != 0 && found.major > driver / 1000) {
      if (too_new.empty()) too_new = path;
    } else {
      return found;
    }
    found.library.unload();  // or dlopen would return it again for its bare name
  }
  if (!too_new.empty()) return open_nvrtc(too_new);
  if (!too_old.empty()) raise<CompileError>(too_old, "; ", nvrtc_remedy(driver));
  raise<CompileError>("NVRTC, which compiles the GPU kernels, was not found (", first_failure, "); ",
                      nvrtc_remedy(driver));
}

}  // namespace estoc::detail
