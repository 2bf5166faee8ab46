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

set(portable conformance/copies.cu conformance/mma.cu conformance/pairs.cu conformance/row_reductions.cu
  conformance/signals.cu conformance/warp.cu)
estoc_add_kernel_program(conformance LIBRARIES GTest::gtest_main SOURCES ${portable}
  conformance/barriers.cu conformance/cluster.cu conformance/matrices.cu conformance/tma.cu conformance/wgmma.cu
  conformance/warpgroup.cu)
estoc_add_amd_program(conformance LIBRARIES GTest::gtest_main SOURCES ${portable} conformance/gfx942_refusals.cu)
add_test(NAME warpgroup_refusals COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER}
  -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/conformance/warpgroup_refusals.cpp -DFOLDERS=${PROJECT_SOURCE_DIR}/include
  -P ${CMAKE_CURRENT_SOURCE_DIR}/compat/expect_refusals.cmake)
estoc_add_kernel_program(templates LIBRARIES GTest::gtest_main SOURCES op/conv.cu op/gemm.cu op/outputs.cu op/portable.cu)
if(ESTOC_TEST_EVERYWHERE)
  estoc_add_amd_program(templates LIBRARIES GTest::gtest_main SOURCES op/portable.cu)
endif()

estoc_add_host_program(emulator_tests LIBRARIES estoc::emulator GTest::gtest_main
  SOURCES emulator/planted_bugs.cpp emulator/launch.cpp host/utilities.cpp)

if(ESTOC_TEST_EVERYWHERE AND NOT ESTOC_SANITIZE)
  include(manual/CutBlocks.cmake)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
  estoc_add_host_program(manual_blocks LIBRARIES estoc::emulator estoc::compat GTest::gtest_main
    SOURCES manual/blocks.cpp)
  target_include_directories(manual_blocks SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/manual)
  target_compile_options(manual_blocks PRIVATE -O0)
endif()

function(estoc_add_library_test name)
  estoc_add_host_program(${name} LIBRARIES estoc::estoc GTest::gtest_main SOURCES ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT ESTOC_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache)
endfunction()
estoc_add_library_test(library_tests api/complex.cpp api/conv.cpp api/conv2d.cpp api/gemm.cpp api/quantize.cpp
  api/shared_repacks.cpp core/arithmetic.cpp plan/launch_plan.cpp plan/planner.cpp plan/tuning.cpp)
estoc_add_library_test(runtime_tests runtime/contexts_and_failures.cpp runtime/fake_cuda.cpp
  runtime/later_gpus.cpp runtime/threads.cpp runtime/timed_graph.cpp)
target_link_options(runtime_tests PRIVATE -rdynamic -Wl,-soname,libcuda.so.1)

if(ESTOC_TEST_EVERYWHERE AND NOT ESTOC_SANITIZE)
  add_test(NAME driver_declarations COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 -I${PROJECT_SOURCE_DIR}/include
    -I${PROJECT_SOURCE_DIR}/src -x c++ -c ${CMAKE_CURRENT_SOURCE_DIR}/runtime/declarations.cu -o declarations.o)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/op/every_target.cu)
  foreach(gpu sm_80 sm_89 sm_90a sm_100 sm_120)
    add_test(NAME every_target_${gpu} COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 -I${PROJECT_SOURCE_DIR}/include -arch=${gpu}
      -Werror all-warnings -cubin ${source} -o every_target_${gpu}.cubin)
  endforeach()
  foreach(gpu gfx906 gfx90a gfx942)
    add_test(NAME every_target_${gpu} COMMAND sh ${PROJECT_SOURCE_DIR}/cmake/compile_for_amd.sh ${gpu} ${source})
  endforeach()
  set_tests_properties(every_target_gfx90a every_target_gfx942 PROPERTIES PASS_REGULAR_EXPRESSION
    "f32_16x16x16_?bf16.*f32_16x16x16_?f16.*f32_16x16x4_?f32.*f64_16x16x4_?f64.*i32_16x16x(16|32_)i8")
endif()

add_subdirectory(compat)
