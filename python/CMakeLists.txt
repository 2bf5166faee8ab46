find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE ${binding})
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)  # parsing headers takes most of the time
target_include_directories(_core SYSTEM PRIVATE ${PROJECT_SOURCE_DIR}/third_party)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_core PRIVATE estoc::estoc)
install(TARGETS _core LIBRARY DESTINATION estoc COMPONENT python)
# What cutlass.CUTLASS_PATH points to.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ ${PROJECT_SOURCE_DIR}/compat/include/
  ${PROJECT_BINARY_DIR}/compat/include/ DESTINATION estoc/compat/include COMPONENT python)
