option(TOSAVK_ONNX "Build the importer of ONNX files" ON)
if(NOT TOSAVK_ONNX)
  add_library(tosavk_onnx STATIC unavailable.cpp)
  target_link_libraries(tosavk_onnx PUBLIC tosavk_tosa)
  return()
endif()

# upb is protobuf's runtime for C. It links statically and registers nothing, so it cannot clash with
# another protobuf in the process; and it leaves weights where they lie in the file.
find_package(Protobuf CONFIG REQUIRED)
set(upb protobuf::libupb)
if(CMAKE_CROSSCOMPILING) # That package is then the host's, and gives only the generators.
  find_library(UPB_LIBRARY upb REQUIRED)
  set(upb ${UPB_LIBRARY})
endif()

tosavk_layer(onnx tosavk_tosa)
set_source_files_properties(unavailable.cpp PROPERTIES HEADER_FILE_ONLY ON)

set(generated schema.upb.h schema.upb_minitable.h schema.upb_minitable.c)
list(TRANSFORM generated PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR}/file schema.proto
          --plugin=protoc-gen-upb=$<TARGET_FILE:protobuf::protoc-gen-upb> --upb_out=.
          --plugin=protoc-gen-upb_minitable=$<TARGET_FILE:protobuf::protoc-gen-upb_minitable> --upb_minitable_out=.
  DEPENDS file/schema.proto)
target_sources(tosavk_onnx PRIVATE ${generated})
set_source_files_properties(${generated} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_include_directories(tosavk_onnx SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tosavk_onnx PRIVATE ${upb})

# Every weight passes through its loops, which must be vectorized in any build.
set_source_files_properties(algebra/narrowing.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
