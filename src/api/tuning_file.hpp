// The tuning table on disk, shared by all processes of a user.
#pragma once

#include <filesystem>

#include "jit/gpu.hpp"

namespace estoc::detail {

// Empty if there is no cache folder.
std::filesystem::path tuning_path();

// Reads the file as it is now. Gives an empty table if there is no file. Throws if it is damaged, unreadable or of a
// later version.
TuningTable read_tuning_file();

// What calls use: the file as it was when first needed. Null if it has no entries, or after a warning that it is
// unusable.
const TuningTable* active_tuning_table();
inline Tuning tuning_for(const Gpu& gpu) { return {active_tuning_table(), gpu.name()}; }

// Whether the calls of this process use the file, which is then read anew. Returns the previous setting.
bool use_tuning(bool wanted);

// Throws what `store_tuned_config` would throw if the file is damaged or read-only.
void check_tuning_file_is_writable();

// Merges one problem's tuned config into the file, or with no config removes it. Safe against other processes.
void store_tuned_config(const Gpu& gpu, const Problem& problem, const std::optional<Config>& config,
                        std::string_view note);

}  // namespace estoc::detail
