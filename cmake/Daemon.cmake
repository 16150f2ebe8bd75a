# The part of a Linux wheel that serves guests: tosavk/bin/tosavk-vhost, and the C library that it calls.
find_program(PATCHELF patchelf REQUIRED)
cmake_path(GET CARGO PARENT_PATH cargo_folder)
cmake_path(APPEND PROJECT_BINARY_DIR cargo ${TOSAVK_CARGO_TARGET} release/tosavk-vhost OUTPUT_VARIABLE linked_daemon)
set(daemon ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tosavk-vhost)

add_custom_target(tosavk_vhost
  COMMAND ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:${cargo_folder} TOSAVK_LIB_DIR=$<TARGET_FILE_DIR:tosavk>
          ${CARGO} rustc --quiet --package=tosavk-vhost --bin=tosavk-vhost --release
          --target-dir=${PROJECT_BINARY_DIR}/cargo $<$<BOOL:${TOSAVK_CARGO_TARGET}>:--target=${TOSAVK_CARGO_TARGET}>
          -- -Clinker=${CMAKE_C_COMPILER} -Cstrip=symbols
  # The crate's build script points the program at the build folder.
  COMMAND ${PATCHELF} --set-rpath $ORIGIN/../lib --output ${daemon} ${linked_daemon}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/rust
  COMMAND_EXPAND_LISTS VERBATIM)
add_dependencies(tosavk_vhost tosavk)
add_dependencies(tosavk_wheel tosavk_vhost)

install(PROGRAMS ${daemon} DESTINATION tosavk/bin)
install(TARGETS tosavk LIBRARY DESTINATION tosavk/lib NAMELINK_SKIP)
