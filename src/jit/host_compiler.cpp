#include "jit/host_compiler.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iterator>
#include <optional>

#include "jit/cache.hpp"
#include "jit/embedded_headers.hpp"
#include "support/environment.hpp"
#include "support/interrupt.hpp"
#include "support/shared_library.hpp"

namespace estoc::detail {
namespace {

namespace fs = std::filesystem;
using Arguments = std::vector<std::string>;

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code error;
    std::string pattern = fs::temp_directory_path(error) / "estoc-XXXXXX";
    if (error || mkdtemp(pattern.data()) == nullptr)
      raise<CompileError>(
          "the emulator cannot make a temporary folder for its kernels; point TMPDIR at one that is writable");
    path_ = pattern;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ / name; }

  void write(const std::string& name, std::string_view contents) const {
    std::error_code ignored;
    fs::create_directories((path_ / name).parent_path(), ignored);
    if (!(std::ofstream(path_ / name, std::ios::binary) << contents << std::flush))
      raise<CompileError>("the emulator cannot write ", path_ / name, "; free some space, or point TMPDIR elsewhere");
  }

  [[nodiscard]] std::string read(const std::string& name) const {
    return text(std::ifstream(path_ / name, std::ios::binary).rdbuf());
  }

 private:
  fs::path path_;
};

struct Outcome {
  bool succeeded;
  std::string output;
};

std::vector<char*> null_terminated(Arguments& arguments) {
  std::vector<char*> pointers;
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  return pointers;
}

// An interrupt kills the child's process group, since a compiler's driver would leave its own children running.
int wait_for(pid_t child, bool interruptible) {
  int status = 0;
  try {
    while (true) {
      const pid_t ended = waitpid(child, &status, interruptible ? WNOHANG : 0);
      if (ended > 0 || (ended < 0 && errno != EINTR)) return status;
      if (!interruptible) continue;
      check_interrupt();
      usleep(2000);
    }
  } catch (...) {
    kill(-child, SIGKILL);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    throw;
  }
}

// No shell is involved. Under an interrupt handler the child has its own process group, which Ctrl-C does not reach.
Outcome run(Arguments command, bool interruptible = false) {
  const TemporaryFolder folder;
  Arguments variables{"TMPDIR=" + folder / ""};  // a killed compiler cannot delete its files
  for (char** variable = environ; *variable != nullptr; ++variable)
    if (!std::string_view(*variable).starts_with("TMPDIR=")) variables.emplace_back(*variable);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (interrupt_handler != nullptr) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const std::string output = folder / "output";
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int status = posix_spawnp(&child, command[0].c_str(), &actions, &attributes, null_terminated(command).data(),
                                  null_terminated(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (status != 0) return {false, ""};
  const bool succeeded = wait_for(child, interruptible && interrupt_handler != nullptr) == 0;
  return {succeeded, folder.read("output")};
}

Arguments split(std::string_view line) {
  std::istringstream arguments{std::string(line)};
  return {std::istream_iterator<std::string>(arguments), {}};
}

struct Compiler {
  Arguments command;  // with its options
  std::string version;
};

Compiler find_compiler() {
  const HostCompiler found = find_host_compiler("the emulator");
  Arguments command = split(text("-std=c++20 -O1 -w -fPIC -shared -fvisibility=hidden -Wl,-Bsymbolic ",
                                 found.is_clang ? ESTOC_CLANG_FLAGS : ESTOC_GCC_FLAGS));
  command.insert(command.begin(), found.program);
  return {command, found.version};
}

const Compiler& compiler() {
  static const Compiler found = find_compiler();
  return found;
}

std::string compile(const KernelSource& source) {
  const TemporaryFolder folder;
  for (const EmbeddedHeader& header : embedded_headers()) folder.write(header.name, header.text);
  folder.write("kernel.cpp", source.code);
  Arguments command = compiler().command;
  command.insert(command.end(), {"-I", folder / "", folder / "kernel.cpp", "-o", folder / "kernel.so"});
  const Outcome outcome = run(command, true);
  if (!outcome.succeeded)
    raise<CompileError>(compiler().version, " could not compile ", source.name, " for the emulator:\n", outcome.output);
  return folder.read("kernel.so");
}

}  // namespace

HostCompiler find_host_compiler(std::string_view needed_by) {
  const std::string_view chosen = environment("ESTOC_CXX");
  const Arguments names = chosen.empty() ? Arguments{"c++", "g++", "clang++"} : Arguments{std::string(chosen)};
  for (const std::string& name : names)
    if (const auto [succeeded, output] = run({name, "--version"}); succeeded)
      return {.program = name,
              .version = output.substr(0, output.find('\n')),
              .is_clang = output.find("clang") != std::string::npos};
  raise<CompileError>(needed_by, " needs a host C++20 compiler, and ",
                      chosen.empty() ? "none of c++, g++ and clang++ is on PATH"
                                     : text("ESTOC_CXX is '", chosen, "', which does not run"),
                      "; install GCC or Clang, or name one in ESTOC_CXX");
}

std::string host_compiler_version() { return compiler().version; }

emulated::Entry load_for_emulator(const KernelSource& source, arch::Target target, void (*inspect)(emulated::Entry)) {
  KernelSource with_entry = source;
  if (arch::is_amd(target)) with_entry.code.insert(0, "#define ESTOC_EMULATED_GFX942\n");
  with_entry.code +=
      text("\nextern \"C\" __attribute__((visibility(\"default\")))\n",
           "void estoc_entry(const emulated::Machine* machine, void* const* parameters) {\n  emulated::enter(",
           source.name, ", machine, parameters);\n}\n");
  std::string toolchain = compiler().version;
  for (const std::string& argument : compiler().command) toolchain += ' ' + argument;
  // A private copy is loaded, so the bytes that run are the bytes that were checked.
  const TemporaryFolder folder;
  folder.write(source.name + ".so", cached_binary(with_entry, toolchain, [&] { return compile(with_entry); }));
  const SharedLibrary library(folder / (source.name + ".so"));
  if (!library)
    raise<CompileError>("the emulator could not load ", source.name, " (", library.failure(),
                        "); TMPDIR must allow programs to run");
  const emulated::Entry entry = library.require<CompileError>("estoc_entry", "clear the kernel cache");
  inspect(entry);
  return entry;
}

}  // namespace estoc::detail
