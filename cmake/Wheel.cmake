# The native part of the wheel: tosavk/_native.so, tosavk/bin/tosavk, and their libraries in tosavk/lib.
find_program(PATCHELF patchelf REQUIRED)
find_library(VULKAN_LOADER libvulkan.so.1 REQUIRED)

tosavk_carry_cxx_runtime(tosavk_cli)
install(TARGETS tosavk_python DESTINATION tosavk)
install(TARGETS tosavk_cli DESTINATION tosavk/bin)
install(CODE "
  set(patchelf [[${PATCHELF}]])
  set(loader [[${VULKAN_LOADER}]])
  set(built_program [[$<TARGET_FILE:tosavk_cli>]])
  set(module_name [[$<TARGET_FILE_NAME:tosavk_python>]])")
install(SCRIPT cmake/CarryLibraries.cmake)
