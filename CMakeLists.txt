cmake_minimum_required(VERSION 3.25)
project(tosavk VERSION 0.3.0 LANGUAGES NONE)
include(cmake/Toolchain.cmake)
enable_language(C CXX)

set(TOSAVK_VULKAN AUTO CACHE STRING "Build the Vulkan layer: AUTO, ON or OFF")
set_property(CACHE TOSAVK_VULKAN PROPERTY STRINGS AUTO ON OFF)
option(TOSAVK_TESTS "Build the tests" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # As on x86-64, so that a model converts to the same bytes on every system.
  add_compile_options(-fsigned-char -ffp-contract=off)
endif()

find_package(fmt REQUIRED)
include(cmake/Precompile.cmake)
include(cmake/Layers.cmake)

foreach(part src/base src/tosa src/artifact src/onnx src/compiler src/vulkan src/backend src/session src/capi src/ort cli python bench)
  add_subdirectory(${part})
endforeach()

if(SKBUILD)
  include(cmake/Wheel.cmake)
else()
  include(cmake/Install.cmake)
endif()

if(TOSAVK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
