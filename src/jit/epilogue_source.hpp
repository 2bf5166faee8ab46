// From an EpilogueProgram to a functor, and to that functor's arguments. Only numbers reach the text.
#pragma once

#include <string>
#include <vector>

#include <estoc/epilogue/fused_arguments.hpp>
#include <estoc/launch/sink_binder.hpp>

namespace estoc::detail {

// What the functor's code depends on. With no steps it is Identity.
struct EpilogueKey {
  struct Source {
    DType type;
    Varies varies;
    bool is_index;
    bool operator==(const Source&) const = default;
  };
  std::vector<Step> steps;
  std::vector<Source> sources;
  ComputeType compute_type = ComputeType::f32;
  std::vector<int> results{};
  std::vector<SinkSpec> sinks{};
  bool operator==(const EpilogueKey&) const = default;
};

// As the kernel of this plan that applies the epilogue sees it.
EpilogueKey epilogue_key(const EpilogueProgram& program, const LaunchPlan& plan);

struct EpilogueText {
  std::string definitions;  // among them the type `Epilogue`
  std::string suffix;       // for a kernel's name
};
EpilogueText epilogue_text(const EpilogueKey& key);

// Room for any FusedArguments, after the arguments of the sinks.
struct EpilogueArguments {
  using Largest = FusedArguments<EpilogueProgram::max_sources, EpilogueProgram::max_steps>;
  alignas(SinkArgument) char bytes[2 * max_results * sizeof(SinkArgument) +
                                   round_up(sizeof(Largest), alignof(SinkArgument))];
};

// For a problem that is `in_workspace`.
void fill_epilogue_arguments(EpilogueArguments& arguments, const Problem& problem, const LaunchPlan& plan,
                             char* workspace, TensorMapEncoder& encoder);
// How many of those bytes a functor without sinks holds.
int epilogue_bytes(const EpilogueProgram& program);

}  // namespace estoc::detail
