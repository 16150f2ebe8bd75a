# What `cmake --install` installs: the command, the libraries, the headers, and the means to find them.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# tosavk::c is the C API, and tosavk::tosavk both it and the C++ API.
add_library(tosavk_all INTERFACE)
target_link_libraries(tosavk_all INTERFACE tosavk tosavk_cpp)
set_target_properties(tosavk_all PROPERTIES EXPORT_NAME tosavk)
set_target_properties(tosavk PROPERTIES EXPORT_NAME c)
set_target_properties(tosavk_cpp PROPERTIES EXPORT_NAME cpp)
set_target_properties(tosavk tosavk_cpp tosavk_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS tosavk_cli)
install(TARGETS tosavk tosavk_cpp tosavk_all EXPORT tosavk INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET tosavk_ort)
  set_target_properties(tosavk_ort PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS tosavk_ort)
endif()
install(DIRECTORY include/tosavk TYPE INCLUDE)
install(FILES LICENSE-APACHE LICENSE-MIT TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tosavk)
write_basic_package_version_file(tosavk-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT tosavk NAMESPACE tosavk:: FILE tosavk-config.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/tosavk-config-version.cmake DESTINATION ${package_folder})

# Relative to itself, so that `--prefix` and a later move both work.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tosavk.pc.in tosavk.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tosavk.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
