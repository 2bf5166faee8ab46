// The rates are the vendors' published peaks, over the SMs and the clock. Only the H100 and the H200 were measured.
#include "plan/cards/gpu_models.hpp"

#include <algorithm>
#include <cctype>
#include <string>

namespace estoc::detail {
namespace {

// By capability. Each starts with its default, which the comment names.
// clang-format off
constexpr GpuModel nvidia_gpus[] = {
    // A100, A30
    {.capability = 80, .multiprocessors = 108, .megahertz = 1410, .l2_mib = 40,
     .tensor = {.f16 = 1024, .tf32 = 512, .fp8 = 0, .int8 = 2048, .f64 = 64},
     .simt = {.f32 = 64, .int8 = 256, .f64 = 32}},
    // RTX 3090, A10G. GeForce GPUs run at half rate with f32 accumulators.
    {.capability = 86, .multiprocessors = 84, .megahertz = 1695, .l2_mib = 6,
     .tensor = {.f16 = 256, .tf32 = 128, .fp8 = 0, .int8 = 1024, .f64 = 2},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 2}},
    {.capability = 86, .names = "a10 a40 a4000 a5000 a6000", .multiprocessors = 84, .megahertz = 1740, .l2_mib = 6,
     .tensor = {.f16 = 512, .tf32 = 256, .fp8 = 0, .int8 = 1024, .f64 = 2},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 2}},
    // Jetson AGX Orin
    {.capability = 87, .multiprocessors = 16, .megahertz = 1300, .l2_mib = 4,
     .tensor = {.f16 = 1024, .tf32 = 512, .fp8 = 0, .int8 = 2048, .f64 = 2},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 2}},
    // RTX 4090
    {.capability = 89, .multiprocessors = 128, .megahertz = 2520, .l2_mib = 72,
     .tensor = {.f16 = 256, .tf32 = 128, .fp8 = 512, .int8 = 1024, .f64 = 2},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 2}},
    {.capability = 89, .names = "l4 l40s ada", .multiprocessors = 142, .megahertz = 2520, .l2_mib = 96,
     .tensor = {.f16 = 512, .tf32 = 256, .fp8 = 1024, .int8 = 1024, .f64 = 2},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 2}},
    // H100
    {.capability = 90, .multiprocessors = 132, .megahertz = 1980, .l2_mib = 50,
     .tensor = {.f16 = 2048, .tf32 = 1024, .fp8 = 4096, .int8 = 4096, .f64 = 128},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 64}},
    {.capability = 90, .names = "h200 gh200", .multiprocessors = 132, .megahertz = 1980, .l2_mib = 60,
     .tensor = {.f16 = 2048, .tf32 = 1024, .fp8 = 4096, .int8 = 4096, .f64 = 128},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 64}},
    {.capability = 90, .names = "h800", .multiprocessors = 132, .megahertz = 1980, .l2_mib = 50,
     .tensor = {.f16 = 2048, .tf32 = 1024, .fp8 = 4096, .int8 = 4096, .f64 = 2},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 2}},
    {.capability = 90, .names = "h20", .multiprocessors = 78, .megahertz = 1980, .l2_mib = 60,
     .tensor = {.f16 = 512, .tf32 = 256, .fp8 = 1024, .int8 = 1024, .f64 = 2},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 2}},
    // B200
    {.capability = 100, .multiprocessors = 148, .megahertz = 1965, .l2_mib = 126,
     .tensor = {.f16 = 4096, .tf32 = 2048, .fp8 = 8192, .int8 = 8192, .f64 = 64},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 64}},
    // B300
    {.capability = 103, .multiprocessors = 160, .megahertz = 1965, .l2_mib = 126,
     .tensor = {.f16 = 4096, .tf32 = 2048, .fp8 = 8192, .int8 = 256, .f64 = 2},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 2}},
    // Jetson AGX Thor
    {.capability = 110, .multiprocessors = 20, .megahertz = 1575, .l2_mib = 32,
     .tensor = {.f16 = 4096, .tf32 = 2048, .fp8 = 8192, .int8 = 8192, .f64 = 2},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 2}},
    // RTX 5090
    {.capability = 120, .multiprocessors = 170, .megahertz = 2407, .l2_mib = 96,
     .tensor = {.f16 = 256, .tf32 = 128, .fp8 = 512, .int8 = 1024, .f64 = 2},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 2}},
    {.capability = 120, .names = "pro gb10", .multiprocessors = 188, .megahertz = 2617, .l2_mib = 128,
     .tensor = {.f16 = 512, .tf32 = 256, .fp8 = 1024, .int8 = 1024, .f64 = 2},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 2}},
};

// estoc runs tf32 on its f32 instructions, and FP8 without matrix instructions.
constexpr GpuModel mi300x =
    {.vendor = Vendor::amd, .capability = 942, .multiprocessors = 304, .megahertz = 2100, .l2_mib = 32,
     .tensor = {.f16 = 1024, .tf32 = 128, .fp8 = 0, .int8 = 2048, .f64 = 128},
     .simt = {.f32 = 128, .int8 = 256, .f64 = 64}};
// clang-format on

// Whole words only, so that an H200 is no H20.
bool has_name(const GpuModel& model, std::string_view name) {
  const std::string listed = ' ' + std::string(model.names) + ' ';
  std::string word;
  for (const unsigned char letter : std::string(name) + ' ') {
    if (std::isalnum(letter) != 0) {
      word += char(std::tolower(letter));
      continue;
    }
    if (!word.empty() && listed.find(' ' + word + ' ') != std::string::npos) return true;
    word.clear();
  }
  return false;
}

int listed_capability(int capability) {
  int nearest = nvidia_gpus[0].capability;
  for (const GpuModel& model : nvidia_gpus)
    if (model.capability <= capability) nearest = model.capability;
  return nearest;
}

}  // namespace

const GpuModel& nvidia_model(int capability, std::string_view name) {
  const int listed = listed_capability(capability);
  for (const GpuModel& model : nvidia_gpus)
    if (model.capability == listed && !name.empty() && has_name(model, name)) return model;
  return *std::ranges::find(nvidia_gpus, listed, &GpuModel::capability);
}

std::vector<const GpuModel*> nvidia_models(int capability, int multiprocessors) {
  const int listed = listed_capability(capability);
  std::vector<const GpuModel*> models;
  for (const GpuModel& model : nvidia_gpus)
    if (model.capability == listed && (model.names.empty() || model.multiprocessors >= multiprocessors))
      models.push_back(&model);
  return models;
}

const GpuModel& mi300x_model() { return mi300x; }

}  // namespace estoc::detail
