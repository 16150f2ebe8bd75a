# tosavk_precompile(TARGET) gives TARGET the common headers precompiled. A precompiled header serves only the
# flags that made it, so tosavk_unoptimized(TARGET) has its own. That is for programs whose time goes to the
# library and the driver, where optimizing only slows the build.
set(THREADS_PREFER_PTHREAD_FLAG ON) # As GTest and glslang do later, or a second configure changes every command.
find_package(Threads REQUIRED)
add_compile_options(-fPIC)
include_directories(${CMAKE_CURRENT_LIST_DIR})

function(tosavk_header_owner name)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt Threads::Threads)
  set(common ${PROJECT_SOURCE_DIR}/cmake/common_headers.h)
  target_precompile_headers(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<common_headers.h$<ANGLE-R>>" ${ARGN})
  # GCC's output differs each time, so ccache is given this to hash, and can share objects between builds.
  file(SHA256 ${common} sum)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${common})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/CMakeFiles/${name}.dir/cmake_pch.hxx.gch.sum
       CONTENT "${sum} ${fmt_VERSION} ${GTest_VERSION} ${ARGN}")
endfunction()

tosavk_header_owner(common_headers)
if(TOSAVK_TESTS OR TOSAVK_BENCH)
  find_package(GTest REQUIRED)
  tosavk_header_owner(unoptimized_headers <gtest/gtest.h>)
  target_link_libraries(unoptimized_headers PRIVATE GTest::gtest)
  target_compile_options(unoptimized_headers PRIVATE -O0)
endif()

function(tosavk_precompile target)
  target_link_libraries(${target} PRIVATE fmt::fmt Threads::Threads)
  target_precompile_headers(${target} REUSE_FROM common_headers)
endfunction()

function(tosavk_unoptimized target)
  target_link_libraries(${target} PRIVATE fmt::fmt Threads::Threads)
  target_compile_definitions(${target} PRIVATE $<TARGET_PROPERTY:GTest::gtest,INTERFACE_COMPILE_DEFINITIONS>)
  target_compile_options(${target} PRIVATE -O0)
  target_precompile_headers(${target} REUSE_FROM unoptimized_headers)
endfunction()
