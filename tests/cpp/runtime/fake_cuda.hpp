// Two sm_80 GPUs, their driver and NVRTC, as NVIDIA's documentation describes them. The emulator runs the kernels.
#pragma once

#include <map>
#include <vector>

#include <estoc/core/base.hpp>

namespace estoc::test {

struct FakeContext {
  int device;
  bool active = false;
};

struct FakeStream {
  FakeContext* context;
  bool capturing = false, spoiled = false;
};

struct FakeCuda {
  // What a test may set.
  int driver_version = 13000;
  bool has_pools = true, forked = false, compiler_fails = false;
  int load_status = 0;
  u64 free_bytes = ~0ULL;
  FakeContext primary[2] = {{0}, {1}};

  // What it may look at.
  struct Allocation {
    int device;
    u64 bytes;
  };
  std::map<const char*, Allocation> allocations;
  std::vector<const FakeContext*> launches;
  int libraries = 0;

  static std::vector<FakeContext*>& stack();  // of this thread's contexts, with the current one last
  void* allocate(int device, u64 bytes);      // null if it does not fit
  void release(void* memory);
};

FakeCuda& fake_cuda();

}  // namespace estoc::test
