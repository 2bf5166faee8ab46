# What find_package(estoc) reads.
if(NOT CMAKE_CXX_COMPILER_LOADED)  # a project of CUDA or HIP alone
  enable_language(CXX)
endif()

include(CMakeFindDependencyMacro)
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/estocTargets.cmake)
