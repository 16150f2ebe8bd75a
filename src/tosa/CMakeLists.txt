find_package(flatbuffers CONFIG REQUIRED)

tosavk_layer(tosa tosavk_base)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/schema_generated.h)
add_custom_command(
  OUTPUT ${generated}
  COMMAND flatbuffers::flatc --cpp --scoped-enums -o ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/schema.fbs
  DEPENDS schema.fbs)
target_sources(tosavk_tosa PRIVATE ${generated})
# Only the headers of FlatBuffers are needed, and only inside this layer.
target_include_directories(tosavk_tosa SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}
                           $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>)

# The search takes several times as long unless it is vectorized, which GCC does to a clamp only with both of these.
set_source_files_properties(block_search.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-trapping-math" SKIP_PRECOMPILE_HEADERS ON)
