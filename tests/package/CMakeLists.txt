# A user's project. It finds an installed estoc, or fetches the one that SOURCE_ARCHIVE names.
cmake_minimum_required(VERSION 3.24)
project(user LANGUAGES CXX CUDA)

set(EXAMPLES "" CACHE PATH "A copy of estoc's examples")
set(SOURCE_ARCHIVE "" CACHE FILEPATH "estoc's sdist")

function(read_settings result)
  get_directory_property(options COMPILE_OPTIONS)
  get_directory_property(definitions COMPILE_DEFINITIONS)
  get_directory_property(folders INCLUDE_DIRECTORIES)
  set(${result} "${CMAKE_BUILD_TYPE}|${CMAKE_CXX_FLAGS}|${CMAKE_CXX_STANDARD}|${CMAKE_CUDA_ARCHITECTURES}"
                "${CMAKE_MODULE_PATH}|${BUILD_TESTING}|${options}|${definitions}|${folders}" PARENT_SCOPE)
endfunction()

read_settings(before)
if(SOURCE_ARCHIVE)
  include(FetchContent)
  FetchContent_Declare(estoc URL ${SOURCE_ARCHIVE})
  FetchContent_MakeAvailable(estoc)
  if(TARGET library_tests OR TARGET example_gemm OR TARGET _core)
    message(FATAL_ERROR "estoc added its tests, examples or Python extension")
  endif()
else()
  find_package(estoc 99 QUIET)
  if(estoc_FOUND)
    message(FATAL_ERROR "estoc ${estoc_VERSION} passed for version 99")
  endif()
  find_package(estoc 0.1 REQUIRED)
endif()
read_settings(after)
if(NOT before STREQUAL after)
  message(FATAL_ERROR "estoc changed this project's settings from ${before} to ${after}")
endif()

enable_testing()
function(add_checked_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_checked_program(call ${EXAMPLES}/gemm.cpp estoc::estoc)
add_test(NAME call_on_the_emulator COMMAND ${CMAKE_COMMAND} -E env ESTOC_DEVICE=emulator:sm90 $<TARGET_FILE:call>)

configure_file(${EXAMPLES}/fused_mlp.cu fused_mlp.cpp COPYONLY)
add_checked_program(emulated fused_mlp.cpp estoc::emulator)
add_checked_program(emulated_for_amd fused_mlp.cpp estoc::emulator_gfx942)
add_checked_program(cutlass_names cutlass_names.cpp estoc::compat estoc::emulator)

# Only built, since it needs a GPU.
add_executable(on_the_gpu ${EXAMPLES}/own_kernel.cu)
target_link_libraries(on_the_gpu PRIVATE estoc::headers)
set_target_properties(on_the_gpu PROPERTIES CUDA_ARCHITECTURES 90a-real)
