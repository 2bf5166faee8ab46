cmake_minimum_required(VERSION 3.24)
project(estoc VERSION 0.1.0 LANGUAGES CXX)

option(ESTOC_PYTHON "Build the Python extension" OFF)
option(ESTOC_INSTALL "Install the C++ library as a CMake package" ${PROJECT_IS_TOP_LEVEL})
option(ESTOC_TESTS "Build the tests and the examples" OFF)
option(ESTOC_TEST_EVERYWHERE "Also compile the tests for every GPU; needs nvcc, clang-19 and HIP's headers" OFF)
option(ESTOC_SANITIZE "Build everything, emulated kernels included, with AddressSanitizer and UBSan" OFF)
option(ESTOC_PORTABLE_FIBERS "Switch the emulator's threads with ucontext even on x86-64" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(cmake/EmulatorFlags.cmake)
find_package(Threads REQUIRED)

# The kernels as templates, and the building blocks.
add_library(estoc_headers INTERFACE)
add_library(estoc::headers ALIAS estoc_headers)
target_include_directories(estoc_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(estoc_headers INTERFACE cxx_std_20)

file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/estoc/*.hpp)
set(embedded ${PROJECT_BINARY_DIR}/embedded_headers.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/include -DOUTPUT=${embedded}
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedHeaders.cmake
  DEPENDS ${headers} cmake/EmbedHeaders.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)

# The planner, the compilers and the devices. It links to no part of CUDA.
add_library(estoc STATIC ${sources} ${embedded})
add_library(estoc::estoc ALIAS estoc)
if(NOT PROJECT_IS_TOP_LEVEL AND NOT ESTOC_INSTALL)  # a project that uses only the headers need not build it
  set_target_properties(estoc PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
set_target_properties(estoc PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_include_directories(estoc PRIVATE src)
target_link_libraries(estoc PUBLIC estoc::headers PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(estoc PRIVATE -Wall -Wextra -Wno-psabi)
# GCC takes an included source for a header, and version 12 sees overlaps within std::string.
target_compile_options(estoc PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage;-Wno-restrict>")
target_compile_definitions(estoc PRIVATE
  $<$<BOOL:${ESTOC_SANITIZE}>:ESTOC_SANITIZED> $<$<BOOL:${ESTOC_PORTABLE_FIBERS}>:ESTOC_PORTABLE_FIBERS>
  "ESTOC_GCC_FLAGS=\"${ESTOC_EMULATOR_FLAGS_GNU}\"" "ESTOC_CLANG_FLAGS=\"${ESTOC_EMULATOR_FLAGS_Clang}\"")
# Parsing headers takes most of the time, so each folder is one translation unit. The CPU's kernels have their own flags.
set_target_properties(estoc PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(folder api plan jit device/cuda device/emulator)
  file(GLOB_RECURSE members CONFIGURE_DEPENDS src/${folder}/*.cpp)
  cmake_path(GET folder FILENAME group)
  set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_source_files_properties(src/device/cpu/gemv.cpp src/device/cpu/microkernel.cpp PROPERTIES COMPILE_OPTIONS "-ffp-contract=fast")
# A loop's vectors and its tail could fuse different products, and a row's bits would depend on its place.
set_source_files_properties(src/device/cpu/epilogue.cpp PROPERTIES COMPILE_OPTIONS "-ffp-contract=off")
if(ESTOC_SANITIZE)
  separate_arguments(sanitizer_flags UNIX_COMMAND "${ESTOC_SANITIZER_FLAGS}")
  target_compile_options(estoc PUBLIC ${sanitizer_flags})
  target_link_options(estoc PUBLIC ${sanitizer_flags})
endif()

# For programs whose own kernels run on the CPU.
add_library(estoc_emulator INTERFACE)
add_library(estoc::emulator ALIAS estoc_emulator)
target_link_libraries(estoc_emulator INTERFACE estoc::estoc)
target_compile_options(estoc_emulator INTERFACE
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:SHELL:${ESTOC_EMULATOR_FLAGS_GNU}>"
  "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:${ESTOC_EMULATOR_FLAGS_Clang}>")

# The same with AMD's 64 lanes. All kernels of one program must be built for one of the two.
add_library(estoc_emulator_gfx942 INTERFACE)
add_library(estoc::emulator_gfx942 ALIAS estoc_emulator_gfx942)
target_link_libraries(estoc_emulator_gfx942 INTERFACE estoc::emulator)
target_compile_definitions(estoc_emulator_gfx942 INTERFACE ESTOC_EMULATED_GFX942)

add_subdirectory(compat)

if(ESTOC_INSTALL)
  include(cmake/Install.cmake)
endif()

if(ESTOC_PYTHON)
  add_subdirectory(python)
endif()

if(ESTOC_TESTS)
  include(cmake/Programs.cmake)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests/cpp)
endif()
