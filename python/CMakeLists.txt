option(TOSAVK_PYTHON "Build the Python module" ${TOSAVK_TESTS})
if(NOT TOSAVK_PYTHON)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The compiler of ./dev has a system root of its own, but Debian's Python.h needs a header of the host's.
if(NOT CMAKE_CROSSCOMPILING)
  add_compile_options(-idirafter/usr/include)
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/tosavk)
set(sources binding.cpp comparing.cpp files.cpp native.cpp quantizing.cpp runs.cpp sampling.cpp)
# Its loops run for each token, and must be vectorized in any build.
set_source_files_properties(sampling.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
if(LINUX AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64) # Only its loader can pick among builds of a function.
  set_property(SOURCE sampling.cpp PROPERTY COMPILE_DEFINITIONS TOSAVK_TARGET_CLONES)
endif()
if(SKBUILD AND LINUX)
  # Before Python 3.12, nanobind keeps to the stable ABI only with its runtime in a package of its own.
  nanobind_add_module(tosavk_python NB_SUPPRESS_WARNINGS NOMINSIZE BACKEND_MODULE nanobind_backend ${sources})
elseif(SKBUILD)
  # That package is built with the system's own compiler, whose exceptions are not those of ours.
  nanobind_add_module(tosavk_python NB_SUPPRESS_WARNINGS NOMINSIZE STABLE_ABI ${sources})
  target_compile_options(nanobind-static-abi3 PRIVATE -w)
else()
  nanobind_add_module(tosavk_python NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
  target_compile_options(nanobind-static PRIVATE -w)
endif()
target_compile_definitions(tosavk_python PRIVATE TOSAVK_VERSION="${PROJECT_VERSION}")
target_link_libraries(tosavk_python PRIVATE tosavk_session tosavk_shares_virtio)
# Another module's copy of glslang or fmt must not replace ours.
target_link_options(tosavk_python PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
# PyTorch, if it is imported first, brings in the system's C++ runtime.
tosavk_carry_cxx_runtime(tosavk_python)
set_target_properties(tosavk_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
if(APPLE AND CMAKE_CROSSCOMPILING)
  # Zig's linker makes no bundles, and does not read nanobind's list of Python's symbols.
  set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -dynamiclib)
  set_property(TARGET tosavk_python PROPERTY LINK_OPTIONS
    LINKER:-undefined,dynamic_lookup LINKER:-dead_strip LINKER:-install_name,@rpath/_native.abi3.so)
endif()

# Links, so that an edit to a Python file needs no build.
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
if(TARGET tosavk_ort)
  add_dependencies(tosavk_python tosavk_ort)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/libtosavk_ort.so ${package}/libtosavk_ort.so SYMBOLIC)
endif()
file(GLOB files CONFIGURE_DEPENDS tosavk/*)
list(FILTER files EXCLUDE REGEX __pycache__)
foreach(file ${files})
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
