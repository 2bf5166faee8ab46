# The package that find_package(estoc) finds. It holds no absolute path, so its folder may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/estoc)
# Apart from the other headers, or its cutlass/ and hip/ would hide the real ones from every program.
set(compat_folder ${CMAKE_INSTALL_INCLUDEDIR}/estoc-compat)

install(DIRECTORY include/estoc DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY compat/include/ ${PROJECT_BINARY_DIR}/compat/include/ DESTINATION ${compat_folder})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

foreach(name headers emulator emulator_gfx942 compat)
  set_target_properties(estoc_${name} PROPERTIES EXPORT_NAME ${name})
endforeach()
install(TARGETS estoc estoc_emulator estoc_emulator_gfx942 EXPORT estoc)
install(TARGETS estoc_headers EXPORT estoc INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS estoc_compat EXPORT estoc INCLUDES DESTINATION ${compat_folder})
install(EXPORT estoc NAMESPACE estoc:: FILE estocTargets.cmake DESTINATION ${package_folder})

write_basic_package_version_file(estocConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/estocConfig.cmake ${PROJECT_BINARY_DIR}/estocConfigVersion.cmake DESTINATION ${package_folder})
