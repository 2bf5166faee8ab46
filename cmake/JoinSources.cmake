# Sets `result` to a file of the given name that includes the other arguments, so that they are one translation unit.
function(estoc_join_sources result name)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\1\"  // NOLINT\n")
  string(JOIN "" includes ${ARGN})
  file(CONFIGURE OUTPUT ${name} CONTENT "${includes}")
  set(${result} ${CMAKE_CURRENT_BINARY_DIR}/${name} PARENT_SCOPE)
endfunction()
