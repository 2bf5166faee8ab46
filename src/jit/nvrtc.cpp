#include "jit/nvrtc.hpp"

#include <algorithm>
#include <memory>

#include "jit/cache.hpp"
#include "jit/cancellable.hpp"
#include "jit/embedded_headers.hpp"
#include "support/shared_library.hpp"

namespace estoc::detail {
namespace {

struct Nvrtc {
  using Program = void*;

  FoundNvrtc found = find_nvrtc();
  SharedLibrary::Symbol symbol(const char* name) const {
    return found.library.require<CompileError>(name, "install NVRTC again");
  }

  const char* (*error_string)(int) = symbol("nvrtcGetErrorString");
  int (*create)(Program*, const char*, const char*, int, const char* const*,
                const char* const*) = symbol("nvrtcCreateProgram");
  int (*destroy)(Program*) = symbol("nvrtcDestroyProgram");
  int (*compile)(Program, int, const char* const*) = symbol("nvrtcCompileProgram");
  int (*log_size)(Program, std::size_t*) = symbol("nvrtcGetProgramLogSize");
  int (*log)(Program, char*) = symbol("nvrtcGetProgramLog");
  int (*cubin_size)(Program, std::size_t*) = symbol("nvrtcGetCUBINSize");
  int (*cubin)(Program, char*) = symbol("nvrtcGetCUBIN");
  // Without these it still compiles for the GPUs that it knows.
  int (*ptx_size)(Program, std::size_t*) = found.library.find("nvrtcGetPTXSize");
  int (*ptx)(Program, char*) = found.library.find("nvrtcGetPTX");
  int (*set_flow_callback)(Program, int (*)(void*, void*), void*) = found.library.find("nvrtcSetFlowCallback");
  int (*count_archs)(int*) = found.library.find("nvrtcGetNumSupportedArchs");
  int (*list_archs)(int*) = found.library.find("nvrtcGetSupportedArchs");
  std::string version = found.version_name();
  std::vector<int> archs;  // in ascending order
  SharedLibrary builtins;

  Nvrtc() {
    if (int count = 0; count_archs != nullptr && count_archs(&count) == 0) {
      archs.resize(count);
      list_archs(archs.data());
    }
    // NVRTC opens this by name at its first compilation, and a wheel's folder is on no search path.
    Dl_info self{};
    if (dladdr(reinterpret_cast<void*>(create), &self) != 0)
      builtins =
          SharedLibrary(std::filesystem::path(self.dli_fname).replace_filename("libnvrtc-builtins.so." + version));
  }
};

const Nvrtc& nvrtc() {
  static const Nvrtc loaded;  // a failure is tried again at the next call
  return loaded;
}

// A GPU that NVRTC does not know runs the cubins of its major version, or else PTX, which the driver compiles.
std::string arch_for(int capability) {
  const std::vector<int>& archs = nvrtc().archs;
  if (capability == 90) return "sm_90a";
  const auto later = std::ranges::upper_bound(archs, capability);
  if (later == archs.begin() || later[-1] == capability) return text("sm_", capability);
  const int first_minor = capability / 10 * 10;
  return std::ranges::binary_search(archs, first_minor) ? text("sm_", first_minor) : text("compute_", later[-1]);
}

// NVRTC's own cache would keep a second copy of each kernel, and on a hit it gives no report from ptxas.
std::vector<std::string> options_for(int capability) {
  return {"-std=c++20", "-arch=" + arch_for(capability), "--ptxas-options=-v", "--no-cache",
          "-DESTOC_NO_READ_ONLY_LOADS"};
}

std::string toolchain_for(int capability) {
  std::string toolchain = "NVRTC " + nvrtc().version;
  for (const std::string& option : options_for(capability)) toolchain += ' ' + option;
  return toolchain;
}

Compilation compile_unless(const std::atomic<bool>& cancelled, const KernelSource& source, int capability) {
  const Nvrtc& api = nvrtc();
  std::vector<const char*> names, texts, arguments;
  for (const EmbeddedHeader& header : embedded_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  const std::vector<std::string> options = options_for(capability);
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());

  Nvrtc::Program program = nullptr;
  int status = api.create(&program, source.code.c_str(), (source.name + ".cu").c_str(), int(names.size()), texts.data(),
                          names.data());
  const std::unique_ptr<Nvrtc::Program, int (*)(Nvrtc::Program*)> owner(&program, api.destroy);
  const auto fetch = [&](auto get_size, auto get) {
    std::size_t size = 0;
    std::string bytes(get_size(program, &size) == 0 ? size : 0, '\0');
    return !bytes.empty() && get(program, bytes.data()) == 0 ? bytes : std::string();
  };
  const auto poll = [](void* flag, void* /*reserved*/) { return int(static_cast<std::atomic<bool>*>(flag)->load()); };
  if (status == 0 && api.set_flow_callback != nullptr)
    status = api.set_flow_callback(program, poll, const_cast<std::atomic<bool>*>(&cancelled));
  if (status == 0) status = api.compile(program, int(arguments.size()), arguments.data());
  std::string log = fetch(api.log_size, api.log);
  std::erase(log, '\0');
  if (status != 0)
    raise<CompileError>("NVRTC ", api.version, " could not compile ", source.name, " for sm_", capability, " (",
                        api.error_string(status), "):\n", log);
  std::string cubin =
      arch_for(capability).starts_with("sm_") ? fetch(api.cubin_size, api.cubin) : fetch(api.ptx_size, api.ptx);
  if (cubin.empty())
    raise<CompileError>("NVRTC ", api.version, " compiled ", source.name, " but gave no binary:\n", log);
  return {std::move(cubin), log};
}

}  // namespace

std::string nvrtc_version() { return nvrtc().version; }

Compilation compile_cubin(const KernelSource& source, int capability) {
  const auto result = std::make_shared<Compilation>();
  run_cancellable([=](const std::atomic<bool>& cancelled) { *result = compile_unless(cancelled, source, capability); });
  return std::move(*result);
}

std::string cached_cubin(const KernelSource& source, int capability) {
  return cached_binary(source, toolchain_for(capability), [&] { return compile_cubin(source, capability).cubin; });
}

bool has_cached_cubin(const KernelSource& source, int capability) {
  return has_cached_binary(source, toolchain_for(capability));
}

}  // namespace estoc::detail
