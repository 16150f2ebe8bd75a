if(NOT TOSAVK_HAS_VULKAN)
  return()
endif()

find_package(VulkanHeaders CONFIG REQUIRED)
add_executable(compile_elsewhere compile_elsewhere.cpp statistics.cpp)
tosavk_unoptimized(compile_elsewhere)
target_link_libraries(compile_elsewhere PRIVATE bench_probe tosavk_session Vulkan::Headers)
