# Only native/ needs Vulkan or glslang. The rest of this folder builds anywhere.
add_library(tosavk_vulkan STATIC cache.cpp choice.cpp kept_rates.cpp layouts.cpp measure.cpp memory_types.cpp
            quirks.cpp self_check.cpp)
target_link_libraries(tosavk_vulkan PUBLIC tosavk_compiler Threads::Threads)
tosavk_precompile(tosavk_vulkan)

if(NOT TOSAVK_VULKAN MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "TOSAVK_VULKAN is '${TOSAVK_VULKAN}', not AUTO, ON or OFF")
endif()
if(TOSAVK_VULKAN STREQUAL "ON")
  set(need REQUIRED)
endif()
if(NOT TOSAVK_VULKAN STREQUAL "OFF")
  find_package(VulkanHeaders 1.4 CONFIG ${need})
  find_package(glslang CONFIG ${need})
  find_path(VMA_INCLUDE_DIR vk_mem_alloc.h PATH_SUFFIXES vma ${need})
endif()

if(TOSAVK_VULKAN STREQUAL "OFF" OR NOT (VulkanHeaders_FOUND AND glslang_FOUND AND VMA_INCLUDE_DIR))
  message(STATUS "Building without Vulkan: opening a device will give RuntimeUnavailable")
  set(TOSAVK_HAS_VULKAN OFF CACHE INTERNAL "")
  target_sources(tosavk_vulkan PRIVATE unavailable.cpp)
  return()
endif()
set(TOSAVK_HAS_VULKAN ON CACHE INTERNAL "")

# A target of its own, so that its flags leave the portable objects the same with and without Vulkan.
file(GLOB native CONFIGURE_DEPENDS native/*.cpp)
add_library(tosavk_vulkan_native OBJECT ${native})
set(libraries glslang::glslang glslang::SPIRV glslang::glslang-default-resource-limits ${CMAKE_DL_LIBS})
target_link_libraries(tosavk_vulkan_native PRIVATE tosavk_compiler Vulkan::Headers ${libraries})
target_include_directories(tosavk_vulkan_native SYSTEM PRIVATE ${VMA_INCLUDE_DIR})
target_compile_definitions(
  tosavk_vulkan_native
  PRIVATE VK_NO_PROTOTYPES
          VULKAN_HPP_DISPATCH_LOADER_DYNAMIC=1
          VULKAN_HPP_ENABLE_DYNAMIC_LOADER_TOOL=0
          VULKAN_HPP_NO_CONSTRUCTORS
          VULKAN_HPP_NO_DEFAULT_DISPATCHER
          VULKAN_HPP_NO_EXCEPTIONS
          VULKAN_HPP_NO_SETTERS
          VULKAN_HPP_NO_SPACESHIP_OPERATOR
          VMA_STATS_STRING_ENABLED=0
          VMA_STATIC_VULKAN_FUNCTIONS=0
          VMA_DYNAMIC_VULKAN_FUNCTIONS=1)
# Its assertions fire when a call fails, and name members that it leaves out under NDEBUG. CMake takes
# no macro with arguments as a definition.
target_compile_options(tosavk_vulkan_native PRIVATE "-DVULKAN_HPP_ASSERT(...)=")
target_precompile_headers(tosavk_vulkan_native PRIVATE <vulkan/vulkan.hpp> <common_headers.h>)
set_source_files_properties(native/allocator.cpp native/glsl.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

target_sources(tosavk_vulkan PRIVATE $<TARGET_OBJECTS:tosavk_vulkan_native>)
target_link_libraries(tosavk_vulkan PRIVATE ${libraries})
