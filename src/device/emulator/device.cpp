#include "device/emulator/device.hpp"

#include <estoc/arch/emulated/host.hpp>

#include "device/emulator/image.hpp"
#include "jit/host_compiler.hpp"
#include "support/environment.hpp"
#include "support/interrupt.hpp"

namespace estoc::detail {
namespace {

class EmulatedGpu final : public Gpu {
 public:
  explicit EmulatedGpu(arch::Target target) : target_(target) {}

  [[nodiscard]] Hardware hardware() const override {
    Hardware hardware = typical_;
    if (hardware.vendor() == Vendor::nvidia) hardware.capability = allowed_capability(hardware.capability);
    hardware.multiprocessors = emulator_options().multiprocessors;
    return hardware;
  }

  [[nodiscard]] std::string_view name() const override { return "emulator"; }

  void activate(void* /*stream*/, const std::function<void()>& work) override {
    refuse_in_interrupt_handler("the emulator");
    work();
  }

  void* allocate(u64 bytes, void* stream) override { return emulated::allocate(bytes, stream); }
  void release(void* memory, void* stream) noexcept override { emulated::release(memory, stream); }
  void upload(void* to, const void* from, u64 bytes, void* /*stream*/) override { emulated::copy(to, from, bytes); }
  void download(void* to, const void* from, u64 bytes, void* /*stream*/) override { emulated::copy(to, from, bytes); }
  arch::TensorMap encode(const arch::TensorMapSpec& spec) override { return emulated::encode(spec); }

  void launch(Kernel kernel, const LaunchShape& shape, void** parameters, void* /*stream*/) override {
    emulated::run_kernel(reinterpret_cast<emulated::Entry>(kernel), shape, target_, parameters);
  }

 private:
  Kernel load(const KernelSource& source) override {
    const auto read_symbols = [](emulated::Entry entry) {
      const auto lock = emulated::lock_global_memory();
      emulated::image_of(entry);
    };
    return reinterpret_cast<Kernel>(load_for_emulator(source, hardware().target(), read_symbols));
  }

  arch::Target target_;
  Hardware typical_ = typical_hardware(target_);
};

}  // namespace

Gpu& emulated_gpu(arch::Target target) {
  using enum arch::Target;
  static EmulatedGpu ampere(sm80), hopper(sm90), amd(gfx942);
  return target == gfx942 ? amd : target == sm90 ? hopper : ampere;
}

}  // namespace estoc::detail
