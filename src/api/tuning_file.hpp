// The tuning table on disk, shared by all processes of a user.
#pragma once

#include <filesystem>

#include "jit/gpu.hpp"

namespace estoc::detail {

// Empty if there is no cache folder.
std::filesystem::path tuning_path();

// As it is now; an empty table if there is no file. Throws if it is damaged, unreadable or of a later version.
TuningTable read_tuning_file();

// What calls use: the file as it was when first needed. Null if it has no winners, or after a warning that it is
// unusable.
const TuningTable* winners_in_use();
inline Tuning tuning_for(const Gpu& gpu) { return {winners_in_use(), gpu.name()}; }

// Whether the calls of this process use the file, which is then read anew. Returns the previous setting.
bool use_tuning(bool wanted);

// Throws what `store_winner` would throw for the file's sake.
void check_tuning_file_is_writable();

// Merges one problem's winner into the file, or with no config takes the old one out. Other processes may do the same.
void store_winner(const Gpu& gpu, const Problem& problem, const std::optional<Config>& config, std::string_view note);

}  // namespace estoc::detail
