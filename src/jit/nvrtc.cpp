#include "jit/nvrtc.hpp"

#include <memory>
#include <mutex>
#include <thread>

#include "jit/cache.hpp"
#include "jit/embedded_headers.hpp"
#include "support/environment.hpp"
#include "support/interrupt.hpp"
#include "support/shared_library.hpp"

namespace estoc::detail {
namespace {

constexpr const char* remedy =
    "install NVRTC 12.9 or later with `pip install 'estoc[cuda]'` or a CUDA toolkit, or name its file in ESTOC_NVRTC";

std::mutex suggestions_mutex;
std::vector<std::string> suggestions;

std::vector<std::string> places_to_try() {
  if (const std::string_view chosen = environment("ESTOC_NVRTC"); !chosen.empty()) return {std::string(chosen)};
  const std::scoped_lock lock(suggestions_mutex);
  std::vector<std::string> paths = suggestions;
  for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
    paths.emplace_back(name);
    for (const std::string_view toolkit :
         {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string_view("/usr/local/cuda")})
      if (!toolkit.empty()) paths.push_back(text(toolkit, "/lib64/", name));
  }
  return paths;
}

SharedLibrary open_nvrtc() {
  std::string first_failure;
  for (const std::string& path : places_to_try()) {
    SharedLibrary library(path);
    if (library) return library;
    if (first_failure.empty()) first_failure = library.failure();
  }
  raise<CompileError>("NVRTC, which compiles the GPU kernels, was not found (", first_failure, "); ", remedy);
}

struct Nvrtc {
  using Program = void*;

  SharedLibrary library = open_nvrtc();
  SharedLibrary::Symbol symbol(const char* name) const { return library.require<CompileError>(name, remedy); }

  int (*get_version)(int*, int*) = symbol("nvrtcVersion");
  const char* (*error_string)(int) = symbol("nvrtcGetErrorString");
  int (*create)(Program*, const char*, const char*, int, const char* const*,
                const char* const*) = symbol("nvrtcCreateProgram");
  int (*destroy)(Program*) = symbol("nvrtcDestroyProgram");
  int (*compile)(Program, int, const char* const*) = symbol("nvrtcCompileProgram");
  int (*log_size)(Program, std::size_t*) = symbol("nvrtcGetProgramLogSize");
  int (*log)(Program, char*) = symbol("nvrtcGetProgramLog");
  int (*cubin_size)(Program, std::size_t*) = symbol("nvrtcGetCUBINSize");
  int (*cubin)(Program, char*) = symbol("nvrtcGetCUBIN");
  int (*set_flow_callback)(Program, int (*)(void*, void*), void*) = nullptr;
  std::string version;

  Nvrtc() {
    int major = 0, minor = 0;
    get_version(&major, &minor);
    version = text(major, '.', minor);
    // Older ones serialise the wgmma instructions.
    if (major * 100 + minor < 1209) raise<CompileError>("NVRTC ", version, " is too old; ", remedy);
    set_flow_callback = symbol("nvrtcSetFlowCallback");
    // NVRTC opens this by name at its first compilation, and a wheel's folder is on no search path.
    Dl_info self{};
    if (dladdr(reinterpret_cast<void*>(get_version), &self) != 0)
      builtins =
          SharedLibrary(std::filesystem::path(self.dli_fname).replace_filename("libnvrtc-builtins.so." + version));
  }

  SharedLibrary builtins;
};

const Nvrtc& nvrtc() {
  static const Nvrtc loaded;  // a failure is tried again at the next call
  return loaded;
}

// NVRTC asks between its passes whether to stop. An exception must not pass through it.
struct Cancellation {
  std::thread::id caller = std::this_thread::get_id();
  std::exception_ptr cause;
  std::atomic<bool> wanted = false;

  static int poll(void* self, void* /*reserved*/) {
    Cancellation& state = *static_cast<Cancellation*>(self);
    try {
      if (!state.wanted && std::this_thread::get_id() == state.caller) check_interrupt();
    } catch (...) {
      state.cause = std::current_exception();
      state.wanted = true;
    }
    return int(state.wanted);
  }
};

// NVRTC's own cache would keep a second copy of each kernel, and on a hit it gives no report from ptxas.
std::vector<std::string> options_for(int capability) {
  return {"-std=c++20", text("-arch=sm_", capability, capability == 90 ? "a" : ""), "--ptxas-options=-v", "--no-cache",
          "-DESTOC_NO_READ_ONLY_LOADS"};
}

std::string toolchain_for(int capability) {
  std::string toolchain = "NVRTC " + nvrtc().version;
  for (const std::string& option : options_for(capability)) toolchain += ' ' + option;
  return toolchain;
}

}  // namespace

void suggest_nvrtc(std::vector<std::string> paths) {
  const std::scoped_lock lock(suggestions_mutex);
  suggestions = std::move(paths);
}

std::string nvrtc_version() { return nvrtc().version; }

Compilation compile_cubin(const KernelSource& source, int capability) {
  refuse_in_interrupt_handler("NVRTC");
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
  Cancellation cancellation;
  if (status == 0 && interrupt_handler != nullptr)
    status = api.set_flow_callback(program, Cancellation::poll, &cancellation);
  if (status == 0) status = api.compile(program, int(arguments.size()), arguments.data());
  if (cancellation.wanted) std::rethrow_exception(cancellation.cause);
  std::string log = fetch(api.log_size, api.log);
  std::erase(log, '\0');
  if (status != 0)
    raise<CompileError>("NVRTC ", api.version, " could not compile ", source.name, " for sm_", capability, " (",
                        api.error_string(status), "):\n", log);
  std::string cubin = fetch(api.cubin_size, api.cubin);
  if (cubin.empty())
    raise<CompileError>("NVRTC ", api.version, " compiled ", source.name, " but gave no binary:\n", log);
  return {std::move(cubin), log};
}

std::string cached_cubin(const KernelSource& source, int capability) {
  return cached_binary(source, toolchain_for(capability), [&] { return compile_cubin(source, capability).cubin; });
}

bool has_cached_cubin(const KernelSource& source, int capability) {
  return has_cached_binary(source, toolchain_for(capability));
}

}  // namespace estoc::detail
