// Two GPUs, their driver and NVRTC, as NVIDIA's documentation describes them. The emulator runs the kernels.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <estoc/arch/types.hpp>

namespace estoc::test {

struct FakeContext {
  int device;
  bool active = false;
  int green_multiprocessors = 0;  // 0 unless it is a green context
  int largest_cluster = 8;
  u64 id = 0;
};

struct FakeStream {
  FakeContext* context;
  bool capturing = false, spoiled = false;
};

struct FakeCuda {
  // What a test may set.
  int driver_version = 13000;
  int capability = 80, multiprocessors = 4, memory_khz = 1'200'000;  // read once in a process
  bool has_pools = true, forked = false, compiler_fails = false, compiles_ptx = true;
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
  std::vector<LaunchShape> shapes;
  std::string arch;  // of the last compilation
  int libraries = 0;
  int graph_objects = 0;  // graphs, executable graphs and events that have not been destroyed
  int graph_launches = 0;

  static std::vector<FakeContext*>& stack();  // of this thread's contexts, with the current one last
  void* allocate(int device, u64 bytes);      // null if it does not fit
  void release(void* memory);
};

FakeCuda& fake_cuda();

}  // namespace estoc::test
