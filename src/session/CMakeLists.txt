find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

tosavk_layer(session tosavk_backend tosavk_onnx tosavk_base)
target_link_libraries(tosavk_session PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
# They are mostly their library's templates, and no time is spent in them.
set_source_files_properties(scales.cpp weights_file.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

# The C++ API. It is apart from libtosavk, whose ABI must not change between releases.
tosavk_shared_library(tosavk_cpp
  $<TARGET_OBJECTS:tosavk_session> $<TARGET_OBJECTS:tosavk_backend> $<TARGET_OBJECTS:tosavk_base>)
target_link_libraries(tosavk_cpp PRIVATE tosavk_session)
target_compile_features(tosavk_cpp PUBLIC cxx_std_23)
set_target_properties(tosavk_cpp PROPERTIES SOVERSION ${PROJECT_VERSION})
