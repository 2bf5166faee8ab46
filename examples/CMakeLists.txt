add_executable(example_gemm gemm.cpp)
target_link_libraries(example_gemm PRIVATE estoc::estoc)
add_test(NAME example_gemm COMMAND example_gemm)

estoc_add_kernel_program(example_own_epilogue SOURCES own_epilogue.cu)
estoc_add_kernel_program(example_own_kernel SOURCES own_kernel.cu)
estoc_add_kernel_program(example_fused_mlp AMD SOURCES fused_mlp.cu)
estoc_add_kernel_program(example_attention SOURCES attention.cu)
# With few SMs, blocks take several tiles, and some shapes a third consumer.
set_tests_properties(example_attention_emulated PROPERTIES ENVIRONMENT ESTOC_EMULATOR_MULTIPROCESSORS=2)
