# Built only by test_fuzz.py, which chooses clang and instruments every layer.
if(NOT TOSAVK_FUZZ)
  return()
endif()

# Parsing the standard headers again for each file would take much of the build.
target_precompile_headers(tosavk_tosa PRIVATE
  <algorithm> <expected> <functional> <map> <memory> <optional> <ranges> <span> <string> <variant> <vector>)
target_precompile_headers(tosavk_compiler REUSE_FROM tosavk_tosa)

add_executable(read_fuzzer read_fuzzer.cpp)
add_executable(plan_fuzzer plan_fuzzer.cpp generator.cpp)
add_executable(npy_fuzzer npy_fuzzer.cpp ${PROJECT_SOURCE_DIR}/cli/npy.cpp)
add_executable(write_seeds write_seeds.cpp)
foreach(program read_fuzzer plan_fuzzer npy_fuzzer write_seeds)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${program} PRIVATE tosavk_compiler)
  if(program MATCHES fuzzer)
    target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  endif()
endforeach()
set_source_files_properties(generator.cpp write_seeds.cpp PROPERTIES COMPILE_OPTIONS -O0)
