add_subdirectory(upstream)

# Every target together would triple the time that these tests take to compile.
set(sources host.cu warp.cu gemv.cu device.cu)
set(amd_sources ${sources})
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

add_test(NAME compat_unsupported COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER}
  -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/unsupported.cu "-DFOLDERS=$<TARGET_PROPERTY:compat_emulated,INCLUDE_DIRECTORIES>"
  -P ${CMAKE_CURRENT_SOURCE_DIR}/expect_refusals.cmake)
