# The native part of the wheel: tosavk/_native.so, tosavk/libtosavk_ort.so, tosavk/bin/tosavk, and their
# libraries in tosavk/lib.
find_program(PATCHELF patchelf REQUIRED)
find_library(VULKAN_LOADER libvulkan.so.1 REQUIRED)

tosavk_carry_cxx_runtime(tosavk_cli)
set(modules tosavk_python)
if(TARGET tosavk_ort)
  list(APPEND modules tosavk_ort)
endif()
install(TARGETS ${modules} DESTINATION tosavk)
install(TARGETS tosavk_cli DESTINATION tosavk/bin)
install(CODE "
  set(patchelf [[${PATCHELF}]])
  set(loader [[${VULKAN_LOADER}]])
  set(built_program [[$<TARGET_FILE:tosavk_cli>]])")
install(SCRIPT cmake/CarryLibraries.cmake)
