include_directories(${PROJECT_SOURCE_DIR})

add_executable(tosa_rewrite rewrite.cpp)
target_link_libraries(tosa_rewrite PRIVATE tosavk_tosa)
tosavk_precompile(tosa_rewrite)

if(TOSAVK_HAS_VULKAN)
  add_executable(plan_elsewhere plan_elsewhere.cpp ../kernels/other_devices.cpp)
  target_link_libraries(plan_elsewhere PRIVATE tosavk_vulkan)
  tosavk_precompile(plan_elsewhere)
endif()
