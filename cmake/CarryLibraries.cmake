# Run by Wheel.cmake at install: copies in the libraries that the wheel needs, and points it at them.
set(package ${CMAKE_INSTALL_PREFIX}/tosavk)
file(GLOB modules ${package}/*.so)
file(GLOB c_library ${package}/lib/libtosavk.so.*)
set(program ${package}/bin/tosavk)

# The C and C++ runtimes stay the host's, because the driver shares them.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${built_program} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+)\\.so")

# The others get names of our own: a driver may need another build of SPIRV-Tools in the same process.
file(MAKE_DIRECTORY ${package}/lib)
foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  string(REGEX REPLACE "^lib" "libtosavk-" own_name ${name})
  file(COPY_FILE ${library} ${package}/lib/${own_name})
  list(APPEND copies ${package}/lib/${own_name})
  list(APPEND renames --replace-needed ${name} ${own_name})
endforeach()
file(COPY_FILE ${loader} ${package}/lib/libvulkan.so.1)

function(patch)
  execute_process(COMMAND ${patchelf} ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

foreach(copy ${copies})
  cmake_path(GET copy FILENAME name)
  patch(--set-soname ${name} ${copy})
endforeach()
if(renames)
  patch(${renames} ${modules} ${program} ${c_library} ${copies})
endif()
patch(--set-rpath $ORIGIN/lib ${modules})
patch(--set-rpath $ORIGIN/../lib ${program} ${c_library} ${copies} ${package}/lib/libvulkan.so.1)
