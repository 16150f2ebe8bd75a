if(NOT TOSAVK_HAS_VULKAN OR CMAKE_CROSSCOMPILING)
  return()
endif()

add_executable(write_kernels write_kernels.cpp)
target_include_directories(write_kernels PRIVATE ${PROJECT_SOURCE_DIR})
tosavk_unoptimized(write_kernels)
target_link_libraries(write_kernels PRIVATE tosavk_session)

find_package(VulkanHeaders CONFIG REQUIRED)
add_library(moltenvk_profile MODULE moltenvk_profile.cpp)
target_link_libraries(moltenvk_profile PRIVATE Vulkan::Headers ${CMAKE_DL_LIBS})
file(GENERATE OUTPUT moltenvk_profile.json CONTENT [[
{"file_format_version": "1.0.1",
 "ICD": {"api_version": "1.4.0", "is_portability_driver": true, "library_path": "$<TARGET_FILE:moltenvk_profile>"}}
]])
