# tosavk_layer(NAME DEPENDENCY...) makes the static library tosavk_NAME from the current folder.
function(tosavk_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(tosavk_${name} STATIC ${sources})
  target_include_directories(tosavk_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tosavk_${name} PUBLIC ${ARGN})
  tosavk_precompile(tosavk_${name})
endfunction()

# tosavk_test(NAME DEPENDENCY...) makes one GoogleTest program, NAME_test, from the current folder.
function(tosavk_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  tosavk_unoptimized(${name}_test)
  target_link_libraries(${name}_test PRIVATE GTest::gtest_main ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

# tosavk_shared_library(NAME SOURCE...) makes build/lib/libNAME.so, which exports only what the current
# folder's exports.map lists.
function(tosavk_shared_library name)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_library(${name} SHARED ${ARGN})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  if(NOT APPLE)
    target_link_options(${name} PRIVATE LINKER:--version-script=${exports})
  endif()
  tosavk_carry_cxx_runtime(${name})
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    LINK_DEPENDS ${exports}
    SOVERSION ${PROJECT_VERSION_MAJOR})
endfunction()
