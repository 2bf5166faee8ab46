#include "device/cpu/instruction_set.hpp"

#include "support/environment.hpp"

namespace estoc::detail::cpu {

InstructionSet best_instruction_set() {
  const std::string_view limit = environment("ESTOC_CPU_ISA");
  if (!limit.empty() && limit != "avx512" && limit != "avx2" && limit != "portable")
    raise<ArgumentError>("ESTOC_CPU_ISA is '", limit, "' but must be avx512, avx2, portable or unset");
#if defined(__x86_64__)
  if (limit != "portable" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return limit != "avx2" && __builtin_cpu_supports("avx512f") ? InstructionSet::avx512 : InstructionSet::avx2;
#endif
  return InstructionSet::portable;
}

const char* name_of(InstructionSet set) {
  return set == InstructionSet::avx512 ? "avx512" : set == InstructionSet::avx2 ? "avx2" : "portable";
}

}  // namespace estoc::detail::cpu
