# GoogleTest from the system, else from its release archive. With neither, these tests report themselves skipped.
find_package(GTest QUIET)
if(NOT GTest_FOUND)
  set(ESTOC_GOOGLETEST_URL https://github.com/google/googletest/archive/refs/tags/v1.14.0.tar.gz
      CACHE STRING "Where to get GoogleTest if the system has none")
  set(archive ${CMAKE_CURRENT_BINARY_DIR}/googletest.tar.gz)
  set(status 0)
  if(NOT EXISTS ${archive})
    file(DOWNLOAD ${ESTOC_GOOGLETEST_URL} ${archive} TIMEOUT 60 STATUS status)
    list(GET status 0 status)
  endif()
  if(NOT status EQUAL 0)
    file(REMOVE ${archive})
    estoc_add_skipped_test(cpp_tests "GoogleTest is not installed, and could not be downloaded")
    return()
  endif()
  include(FetchContent)
  set(BUILD_GMOCK OFF)
  set(INSTALL_GTEST OFF)
  FetchContent_Declare(googletest URL ${archive})
  FetchContent_MakeAvailable(googletest)
endif()

estoc_add_kernel_program(conformance LIBRARIES GTest::gtest_main SOURCES
  conformance/barriers.cu conformance/cluster.cu conformance/copies.cu conformance/mma.cu conformance/tma.cu
  conformance/warp.cu conformance/wgmma.cu)
estoc_add_kernel_program(gemm_template LIBRARIES GTest::gtest_main SOURCES gemm_template.cu)

add_executable(emulator_tests planted_bugs.cpp emulator_launch.cpp host_utilities.cpp)
target_link_libraries(emulator_tests PRIVATE estoc::emulator GTest::gtest_main)
target_compile_options(emulator_tests PRIVATE -O1 -Wall -Wextra)
add_test(NAME emulator_tests COMMAND emulator_tests)

add_executable(library_tests core.cpp gemm_call.cpp)
target_link_libraries(library_tests PRIVATE estoc::estoc GTest::gtest_main)
target_compile_options(library_tests PRIVATE -O1 -Wall -Wextra)
add_test(NAME library_tests COMMAND library_tests)
set_tests_properties(library_tests PROPERTIES ENVIRONMENT ESTOC_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache)
