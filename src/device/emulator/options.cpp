#include <climits>
#include <mutex>
#include <optional>

#include <estoc/arch/emulated/host.hpp>

#include "support/environment.hpp"

namespace estoc {
namespace {

constexpr int most_multiprocessors = 4096, most_schedules = 1000, largest_seed = INT_MAX - most_schedules;

std::mutex mutex;
std::optional<EmulatorOptions> chosen;

}  // namespace

EmulatorOptions emulator_options() {
  const std::scoped_lock lock(mutex);
  if (chosen) return *chosen;
  using detail::environment_integer;
  constexpr EmulatorOptions defaults;
  return {environment_integer("ESTOC_EMULATOR_MULTIPROCESSORS", defaults.multiprocessors, 1, most_multiprocessors),
          environment_integer("ESTOC_EMULATOR_SEED", defaults.seed, 0, largest_seed),
          environment_integer("ESTOC_EMULATOR_SCHEDULES", defaults.schedules, 1, most_schedules)};
}

void set_emulator_options(const EmulatorOptions& options) {
  const auto require = [](const char* name, int value, int least, int most) {
    if (value < least || value > most)
      detail::raise<ArgumentError>("the emulator's ", name, " is ", value, " but must be from ", least, " to ", most);
  };
  require("multiprocessors", options.multiprocessors, 1, most_multiprocessors);
  require("seed", options.seed, 0, largest_seed);
  require("schedules", options.schedules, 1, most_schedules);
  const std::scoped_lock lock(mutex);
  chosen = options;
}

int detail::emulated::multiprocessors(void* /*stream*/) { return emulator_options().multiprocessors; }

arch::Target detail::emulated::emulated_target(arch::Target target) {
  using enum arch::Target;
  return arch::is_amd(target) ? gfx942 : allowed_capability(90) == 90 ? sm90 : sm80;
}

}  // namespace estoc
