# Drivers for two testbeds from CUTLASS and HYTLASS. The testbeds are not ours, and are compiled as they are; only the
# emulators get a copy whose launch lines are rewritten.
set(ESTOC_TESTBED_DIR "" CACHE PATH "A folder that holds *testbed_gemv.h from CUTLASS and *testbed_warp.h from HYTLASS")
if(NOT ESTOC_TESTBED_DIR)
  estoc_add_skipped_test(upstream_testbeds "ESTOC_TESTBED_DIR is not set; see docs/compat.md")
  return()
endif()

set(unchanged ${CMAKE_CURRENT_BINARY_DIR}/unchanged)
set(emulated ${CMAKE_CURRENT_BINARY_DIR}/emulated)

# Copies the file whose name ends in ENDING to PATH, where its relative includes work.
function(estoc_place_testbed ending path)
  file(GLOB found ${ESTOC_TESTBED_DIR}/*${ending})
  list(LENGTH found count)
  if(NOT count EQUAL 1)
    message(FATAL_ERROR "ESTOC_TESTBED_DIR must hold one *${ending}, but ${ESTOC_TESTBED_DIR} has ${count}")
  endif()
  configure_file(${found} ${unchanged}/${path} COPYONLY)
  file(READ ${found} text)
  string(REGEX REPLACE "([A-Za-z_:]+<[^<>;]*>)<<<([^<>;]*)>>>"
    "estoc::test::emulated_launch([](auto... arguments) { \\1(arguments...); }, \\2)" text "${text}")
  file(CONFIGURE OUTPUT ${emulated}/${path} @ONLY
    CONTENT "#include \"${CMAKE_CURRENT_SOURCE_DIR}/emulated_launch.hpp\"\n@text@")
endfunction()

estoc_place_testbed(testbed_gemv.h gemm/kernel/testbed_gemv.h)
estoc_place_testbed(testbed_warp.h gemm/warp/testbed.h)
foreach(root ${unchanged} ${emulated})
  file(CONFIGURE OUTPUT ${root}/common/cutlass_unit_test.h CONTENT "#include <gtest/gtest.h>\n")
endforeach()

add_library(upstream_testbeds INTERFACE)
target_include_directories(upstream_testbeds SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(upstream_testbeds INTERFACE estoc::compat GTest::gtest)

estoc_add_kernel_program(upstream_gemv LIBRARIES upstream_testbeds SOURCES gemv.cu)
# Its threads share nothing, and each further thread interleaving would add a minute.
set_tests_properties(upstream_gemv_emulated PROPERTIES ENVIRONMENT ESTOC_EMULATOR_SCHEDULES=1)
estoc_add_kernel_program(upstream_warp_simt AMD LIBRARIES upstream_testbeds SOURCES warp_simt.cu)
estoc_add_kernel_program(upstream_warp_tensor AMD LIBRARIES upstream_testbeds SOURCES warp_tensor.cu)
estoc_add_kernel_program(upstream_warp_mma_sync LIBRARIES upstream_testbeds SOURCES warp_mma_sync.cu)

get_directory_property(programs BUILDSYSTEM_TARGETS)
add_custom_target(upstream)
add_dependencies(upstream ${programs})

# These run for seconds, and would take a minute each to optimise.
list(FILTER programs INCLUDE REGEX "warp.*_emulated")
foreach(program IN LISTS programs)
  target_compile_options(${program} PRIVATE -O0)
endforeach()
