# The native part of the wheel: the module and the plugin in tosavk, and the commands in tosavk/bin.
tosavk_carry_cxx_runtime(tosavk_cli)
set(modules tosavk_python)
if(TARGET tosavk_ort)
  list(APPEND modules tosavk_ort)
endif()
install(TARGETS ${modules} LIBRARY DESTINATION tosavk RUNTIME DESTINATION tosavk)
install(TARGETS tosavk_cli DESTINATION tosavk/bin)
add_custom_target(tosavk_wheel)
add_dependencies(tosavk_wheel ${modules} tosavk_cli)
if(TOSAVK_VIRTIO)
  include(cmake/Daemon.cmake)
endif()

if(CMAKE_CROSSCOMPILING) # Its libraries are static.
  install(DIRECTORY ${target_folder}/libraries/licenses DESTINATION ${SKBUILD_METADATA_DIR})
  if(LINUX) # The compiler gives each binary a search path into its own folder.
    install(CODE [[
      set(package ${CMAKE_INSTALL_PREFIX}/tosavk)
      file(GLOB binaries ${package}/*.so ${package}/lib/* ${package}/bin/tosavk)
      execute_process(COMMAND patchelf --remove-rpath ${binaries} COMMAND_ERROR_IS_FATAL ANY)]])
  endif()
  return()
endif()

find_program(PATCHELF patchelf REQUIRED)
find_library(VULKAN_LOADER libvulkan.so.1 REQUIRED)
install(CODE "
  set(patchelf [[${PATCHELF}]])
  set(loader [[${VULKAN_LOADER}]])
  set(built_program [[$<TARGET_FILE:tosavk_cli>]])")
install(SCRIPT cmake/CarryLibraries.cmake)
