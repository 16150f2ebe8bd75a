# Built only by the preset `sanitize`, which chooses clang and instruments every layer.
if(NOT TOSAVK_FUZZ)
  return()
endif()

find_package(ZLIB REQUIRED)

function(tosavk_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 fuzzer "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp ${fuzzer_SOURCES})
  target_include_directories(${name}_fuzzer PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_fuzzer PRIVATE ${fuzzer_LIBRARIES})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endfunction()

add_library(fuzz_generator STATIC generator.cpp)
target_include_directories(fuzz_generator PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz_generator PUBLIC tosavk_tosa)
add_executable(write_seeds write_seeds.cpp)
target_link_libraries(write_seeds PRIVATE fuzz_generator)
set_source_files_properties(generator.cpp write_seeds.cpp ../kernels/symbolic_cases.cpp PROPERTIES COMPILE_OPTIONS -O0)

tosavk_fuzzer(read LIBRARIES tosavk_tosa)
tosavk_fuzzer(plan LIBRARIES fuzz_generator tosavk_compiler)
tosavk_fuzzer(artifact SOURCES ../kernels/symbolic_cases.cpp LIBRARIES tosavk_artifact tosavk_compiler)
tosavk_fuzzer(onnx LIBRARIES tosavk_onnx)
tosavk_fuzzer(npy SOURCES ../../cli/npy.cpp ../../cli/zip.cpp LIBRARIES tosavk_base ZLIB::ZLIB)
tosavk_fuzzer(api SOURCES recipes.cpp shadow.cpp ../backend/programs.cpp LIBRARIES tosavk_backend)
