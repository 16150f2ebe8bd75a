# The plugin execution provider for ONNX Runtime. It needs only headers: the runtime hands it a table of functions.
find_path(ONNXRUNTIME_HEADERS onnxruntime_env_config_keys.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
include(CMakeDependentOption)
cmake_dependent_option(TOSAVK_ORT "Build the plugin for ONNX Runtime" ON "TOSAVK_ONNX;ONNXRUNTIME_HEADERS" OFF)
if(NOT TOSAVK_ORT)
  message(STATUS "Leaving out the plugin for ONNX Runtime, which needs the importer and the headers of 1.24 or later")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tosavk_shared_library(tosavk_ort ${sources})
target_include_directories(tosavk_ort SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_compile_definitions(tosavk_ort PRIVATE TOSAVK_VERSION="${PROJECT_VERSION}")
target_link_libraries(tosavk_ort PRIVATE tosavk_session tosavk_shares_virtio)
# A program's tensors may outlive the plugin's registration.
target_link_options(tosavk_ort PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete>)
tosavk_precompile(tosavk_ort)
set_property(TARGET tosavk_ort PROPERTY SOVERSION) # It is opened by its path, and never linked.
if(WIN32)
  set_property(TARGET tosavk_ort PROPERTY PREFIX "")
endif()
