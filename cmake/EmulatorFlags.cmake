# How the host compiler builds a kernel for the emulator, both here and at run time.
#
# The instrumentation makes every access through a pointer call a hook in arch/emulated/pointer_checks.hpp. It cannot
# be combined with a real sanitizer, which then finds those faults itself.
option(ESTOC_CHECK_POINTERS "Let the emulator check accesses through plain pointers" ON)

set(ESTOC_SANITIZER_FLAGS "-g1 -fsanitize=address,undefined -fno-sanitize-recover=all")

set(common "-DESTOC_EMULATED -fno-strict-aliasing -Wno-unknown-pragmas -Wno-psabi")
if(ESTOC_SANITIZE)
  string(APPEND common " ${ESTOC_SANITIZER_FLAGS}")
endif()
set(ESTOC_EMULATOR_FLAGS_GNU "${common}")
set(ESTOC_EMULATOR_FLAGS_Clang "${common}")

if(ESTOC_CHECK_POINTERS AND NOT ESTOC_SANITIZE)
  set(checks " -DESTOC_CHECK_POINTERS -fsanitize=kernel-address,alignment")
  string(APPEND ESTOC_EMULATOR_FLAGS_GNU "${checks}"
    " --param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0 --param=asan-globals=0")
  string(APPEND ESTOC_EMULATOR_FLAGS_Clang "${checks} -fno-sanitize-link-runtime"
    " -mllvm -asan-instrumentation-with-call-threshold=0 -mllvm -asan-stack=0 -mllvm -asan-globals=0")
endif()
