add_subdirectory(upstream)

# Every target together would triple the time that these tests take to compile.
set(sources host.cu warp.cu gemv.cu device.cu)
set(amd_sources ${sources})
list(APPEND sources universal.cu conv.cu adapter.cu)
if(NOT ESTOC_TEST_EVERYWHERE)
  estoc_add_skipped_test(compat_gpu "ESTOC_TEST_EVERYWHERE is off, so only the emulators run the tests of compat/")
  set(amd_sources warp.cu)
  set(ESTOC_HAS_NVCC OFF)
  set(ESTOC_CUDA_PROGRAMS OFF)
  set(ESTOC_HIP_PROGRAMS OFF)
endif()

estoc_add_kernel_program(compat LIBRARIES estoc::compat GTest::gtest_main SOURCES ${sources})
estoc_add_amd_program(compat LIBRARIES estoc::compat GTest::gtest_main SOURCES ${amd_sources})
target_compile_options(compat_emulated PRIVATE -O0)
target_compile_options(compat_gfx942_emulated PRIVATE -O0)

# The kernels that take the place of wgmma's. sm_80 has no FP8 instruction.
add_test(NAME compat_sm80_emulated COMMAND compat_emulated --gtest_filter=-*Fp8*)
set_tests_properties(compat_sm80_emulated PROPERTIES ENVIRONMENT ESTOC_ARCH=sm80)

# nvcc rewrites host code, and that part runs without a GPU.
if(ESTOC_HAS_NVCC)
  add_test(NAME compat_cuda_host COMMAND compat_cuda --gtest_filter=CompatHost.*:-*Device*:*Reserved*)
  set_tests_properties(compat_cuda_host PROPERTIES TIMEOUT 60)
endif()

add_test(NAME compat_unsupported COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER}
  -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/unsupported.cu "-DFOLDERS=$<TARGET_PROPERTY:compat_emulated,INCLUDE_DIRECTORIES>"
  -P ${CMAKE_CURRENT_SOURCE_DIR}/expect_refusals.cmake)
