# Puts the licence notices of what a wheel carries or links in its metadata, with one folder for each package.
# cmake/dependencies has those of the libraries that are built for a cross wheel.
set(licenses ${SKBUILD_METADATA_DIR}/licenses)

# conda leaves a package's notices in its cache, and the toolchain's record of the package says where.
function(tosavk_install_conda_licenses toolchain)
  foreach(package ${ARGN})
    file(GLOB record ${toolchain}/conda-meta/${package}-[0-9]*.json)
    file(READ ${record} record)
    string(JSON folder ERROR_VARIABLE missing GET "${record}" link source)
    if(EXISTS ${folder}/info/licenses)
      # build-ci has the notices of ONNX Runtime's own dependencies, and only its headers are used.
      install(DIRECTORY ${folder}/info/licenses/ DESTINATION ${licenses}/${package} PATTERN build-ci EXCLUDE)
    else() # No reason to fail an install for one's own use.
      message(WARNING "The wheel lacks the licence of ${package}, which has left conda's cache")
    endif()
  endforeach()
endfunction()

# Some crates come with no notice, so crates.txt also names the licence of each.
function(tosavk_install_crate_licenses)
  cmake_path(GET CARGO PARENT_PATH cargo_folder)
  if(TOSAVK_CARGO_TARGET)
    set(target --target=${TOSAVK_CARGO_TARGET})
  endif()
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:${cargo_folder}
            ${CARGO} tree --quiet --package=tosavk-guest --package=tosavk-vhost ${target}
            --edges=normal,no-proc-macro --no-dedupe --prefix=none "--format={p}: {l}"
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/rust OUTPUT_VARIABLE tree COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\n" ";" crates "${tree}")
  list(FILTER crates INCLUDE REGEX "^[^ ]+ v[^ ]+: ") # Ours have a path after the version.
  list(REMOVE_DUPLICATES crates)
  list(SORT crates)
  list(JOIN crates "\n" text)
  file(WRITE ${PROJECT_BINARY_DIR}/crates.txt "${text}\n")
  install(FILES ${PROJECT_BINARY_DIR}/crates.txt DESTINATION ${licenses})

  set(cargo_home $ENV{HOME}/.cargo)
  if(DEFINED ENV{CARGO_HOME})
    set(cargo_home $ENV{CARGO_HOME})
  endif()
  list(TRANSFORM crates REPLACE "^([^ ]+) v([^ ]+): .*" "\\1-\\2")
  foreach(crate ${crates})
    set(sources ${cargo_home}/registry/src/*/${crate})
    file(GLOB notices LIST_DIRECTORIES false ${sources}/LICEN* ${sources}/COPY* ${sources}/NOTICE*)
    install(FILES ${notices} DESTINATION ${licenses}/crates/${crate})
  endforeach()
endfunction()

set(packages cli11 flatbuffers fmt libvulkan-headers libzlib nanobind nlohmann_json onnxruntime-cpp
  vulkan-memory-allocator)
if(TOSAVK_VIRTIO)
  tosavk_install_crate_licenses()
  list(APPEND packages rust) # For its standard library.
endif()
if(CMAKE_CROSSCOMPILING)
  tosavk_install_conda_licenses($ENV{TOSAVK_TOOLCHAIN} ${packages})
elseif(toolchain) # Otherwise the wheel is built from the system's libraries, for that system.
  tosavk_install_conda_licenses(${toolchain} ${packages} glslang libprotobuf libsodium libvulkan-loader spirv-tools)
endif()
