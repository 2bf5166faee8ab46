find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NOMINSIZE binding/aten_calls.cpp binding/convolution.cpp binding/cost_model.cpp
                    binding/deferral.cpp binding/fusion.cpp binding/module.cpp binding/preparation.cpp
                    binding/torch_calls.cpp binding/view.cpp)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_core PRIVATE estoc::estoc)
install(TARGETS _core LIBRARY DESTINATION estoc COMPONENT python)
