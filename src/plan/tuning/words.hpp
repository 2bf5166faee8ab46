// How the tuning file spells GPU models, problems and configs. Stored files outlive releases, so a spelling never
// changes, and a new field of a problem is left out wherever it has the value that older files imply.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "plan/request.hpp"

namespace estoc::detail {

using Words = std::vector<std::string>;

// Such as "NVIDIA H200, sm90, 132 multiprocessors".
std::string gpu_model_key(std::string_view name, const Hardware& hardware);

// The operation, then fields as name=value.
Words words_of(const Request& request);
Words words_of(const Config& config);

// Nothing if a field or a value is unknown, as those of a later release may be. Missing fields are left to the planner.
std::optional<Config> parse_config(std::span<const std::string> words);

}  // namespace estoc::detail
