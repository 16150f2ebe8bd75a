tosavk_layer(backend tosavk_vulkan tosavk_compiler tosavk_artifact tosavk_tosa)

# A guest's device. Its driver and the protocol's client are the crate in rust/guest.
set(TOSAVK_CARGO_TARGET "" CACHE STRING "Rust's name for the target of a cross build")
function(tosavk_require_recent_cargo result program)
  execute_process(COMMAND ${program} --version OUTPUT_VARIABLE answer ERROR_QUIET)
  string(REGEX MATCH "[0-9.]+" version "${answer}")
  if(NOT version VERSION_GREATER_EQUAL 1.89)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
if(LINUX AND (TOSAVK_CARGO_TARGET OR NOT CMAKE_CROSSCOMPILING))
  find_program(CARGO cargo VALIDATOR tosavk_require_recent_cargo)
endif()
include(CMakeDependentOption)
cmake_dependent_option(TOSAVK_VIRTIO "Build the device of a Linux guest" ON CARGO OFF)

add_library(tosavk_shares_virtio INTERFACE)
file(GLOB left_out virtio/*.cpp)
if(NOT TOSAVK_VIRTIO)
  message(STATUS "Leaving out the virtio device, which needs Linux and cargo 1.89")
  list(FILTER left_out EXCLUDE REGEX "/unavailable\\.cpp$")
  set_source_files_properties(${left_out} PROPERTIES HEADER_FILE_ONLY ON)
  return()
endif()
set_source_files_properties(virtio/unavailable.cpp PROPERTIES HEADER_FILE_ONLY ON)

set_source_files_properties(virtio/client.cpp PROPERTIES COMPILE_DEFINITIONS TOSAVK_VERSION="${PROJECT_VERSION}")
# For a module that shares its open devices with the process's others.
target_sources(tosavk_shares_virtio INTERFACE virtio/open_devices.cpp)

set(crates ${PROJECT_SOURCE_DIR}/rust)
cmake_path(GET CARGO PARENT_PATH cargo_folder)
cmake_path(APPEND PROJECT_BINARY_DIR cargo ${TOSAVK_CARGO_TARGET} guest/libtosavk_guest.a OUTPUT_VARIABLE client)
file(GLOB client_sources CONFIGURE_DEPENDS ${crates}/guest/src/*.rs)
add_custom_command(
  OUTPUT ${client}
  COMMAND ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:${cargo_folder}
          ${CARGO} rustc --quiet --package=tosavk-guest --profile=guest --crate-type=staticlib
          --target-dir=${PROJECT_BINARY_DIR}/cargo $<$<BOOL:${TOSAVK_CARGO_TARGET}>:--target=${TOSAVK_CARGO_TARGET}>
  COMMAND ${CMAKE_COMMAND} -E touch ${client}
  WORKING_DIRECTORY ${crates}
  DEPENDS ${client_sources} ${crates}/Cargo.toml ${crates}/guest/Cargo.toml
  COMMAND_EXPAND_LISTS)
add_custom_target(tosavk_guest DEPENDS ${client})
set_target_properties(tosavk_guest PROPERTIES ARCHIVE ${client})
add_dependencies(tosavk_backend tosavk_guest)
target_link_libraries(tosavk_backend PRIVATE ${client} ${CMAKE_DL_LIBS})
