tosavk_layer(compiler tosavk_tosa)

# The kernels become string literals, so that nothing is read from disk at run time.
file(GLOB kernels CONFIGURE_DEPENDS emit/kernels/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels})
set(entries "")
foreach(kernel ${kernels})
  cmake_path(GET kernel FILENAME name)
  file(READ ${kernel} text)
  string(APPEND entries "{\"${name}\", R\"glsl(${text})glsl\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/kernel_files.inc CONTENT "@entries@" @ONLY)
target_include_directories(tosavk_compiler PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

if(TOSAVK_TESTS)
  set_source_files_properties(compile.cpp PROPERTIES COMPILE_DEFINITIONS TOSAVK_VERIFY)
endif()
