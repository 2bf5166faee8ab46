# Builds one .cu source in every way: for the emulator always, and for GPUs where there is a compiler.
option(ESTOC_CUDA_PROGRAMS "Also build the tests and the examples with nvcc, if there is one" ON)
if(ESTOC_CUDA_PROGRAMS AND NOT ESTOC_SANITIZE)
  set(CMAKE_CUDA_ARCHITECTURES 90a-real)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    enable_language(CUDA)
    set(CMAKE_CUDA_STANDARD 20)
    set(CMAKE_CUDA_FLAGS_RELEASE -DNDEBUG)  # -O concerns only the host's code, which is slow to optimize
    set(ESTOC_HAS_NVCC ON)
  endif()
endif()

option(ESTOC_HIP_PROGRAMS "Also compile the portable tests and examples with HIP clang, if there is one" ON)
find_program(ESTOC_HIP_CLANG clang++-19)
find_path(ESTOC_ROCM include/hip/hip_runtime.h PATHS /opt/rocm /usr)
find_path(ESTOC_ROCM_BITCODE ockl.bc PATHS ${ESTOC_ROCM} ${ESTOC_ROCM}/lib/${CMAKE_LIBRARY_ARCHITECTURE}
          PATH_SUFFIXES amdgcn/bitcode)

# A test that only says why it cannot run.
function(estoc_add_skipped_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "SKIPPED: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED: ")
endfunction()

# Headers take most of the time, so a program's sources are compiled as one unit.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# Adds a program and its test, compiled as C++ by the host compiler.
function(estoc_add_host_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  # CMake gives a path one language, and nvcc's programs need CUDA. So C++ gets a second path, through a link.
  set(link ${CMAKE_CURRENT_BINARY_DIR}/as_cpp)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${link} SYMBOLIC)
  list(TRANSFORM arg_SOURCES PREPEND ${link}/ REGEX "[.]cu$")
  set_source_files_properties(${arg_SOURCES} PROPERTIES LANGUAGE CXX)
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  target_compile_options(${name} PRIVATE -O1 -Wall -Wextra)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

# Adds the program and test NAME_gfx942_emulated, and the test NAME_hip, which only compiles for gfx90a.
function(estoc_add_amd_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  estoc_add_host_program(${name}_gfx942_emulated
    SOURCES ${arg_SOURCES} LIBRARIES estoc::emulator_gfx942 ${arg_LIBRARIES})

  if(NOT ESTOC_HIP_PROGRAMS OR ESTOC_SANITIZE)
    return()
  elseif(ESTOC_HIP_CLANG AND ESTOC_ROCM AND ESTOC_ROCM_BITCODE)
    set(folders "$<TARGET_PROPERTY:${name}_gfx942_emulated,INCLUDE_DIRECTORIES>")
    list(TRANSFORM arg_SOURCES PREPEND --include=${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE sources)
    add_test(NAME ${name}_hip COMMAND_EXPAND_LISTS COMMAND
      ${ESTOC_HIP_CLANG} -std=c++20 -O1 -Xarch_host -O0 -x hip --offload-arch=gfx90a --rocm-path=${ESTOC_ROCM}
      --rocm-device-lib-path=${ESTOC_ROCM_BITCODE} "-I$<JOIN:${folders},;-I>" ${sources} -c /dev/null -o ${name}_hip.o)
  else()
    estoc_add_skipped_test(${name}_hip "it needs clang++-19, HIP's headers and ROCm's device libraries")
  endif()
endfunction()

# Adds the programs and tests NAME_emulated and NAME_cuda, and with the option AMD those of estoc_add_amd_program.
function(estoc_add_kernel_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "AMD" "" "SOURCES;LIBRARIES")
  estoc_add_host_program(${name}_emulated SOURCES ${arg_SOURCES} LIBRARIES estoc::emulator ${arg_LIBRARIES})
  if(arg_AMD)
    estoc_add_amd_program(${name} SOURCES ${arg_SOURCES} LIBRARIES ${arg_LIBRARIES})
  endif()

  if(ESTOC_HAS_NVCC)
    add_executable(${name}_cuda ${arg_SOURCES})
    target_link_libraries(${name}_cuda PRIVATE estoc::headers ${arg_LIBRARIES})
    add_test(NAME ${name}_cuda COMMAND sh ${PROJECT_SOURCE_DIR}/cmake/on_hopper.sh $<TARGET_FILE:${name}_cuda>)
    set_tests_properties(${name}_cuda PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED: ")
  elseif(ESTOC_CUDA_PROGRAMS AND NOT ESTOC_SANITIZE)
    estoc_add_skipped_test(${name}_cuda "there is no nvcc")
  else()
    estoc_add_skipped_test(${name}_cuda "it is built only where there is a GPU, or with ESTOC_TEST_ALL_KERNELS=1")
  endif()
endfunction()
