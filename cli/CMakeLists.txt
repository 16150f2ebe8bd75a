find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tosavk_cli ${sources})
target_include_directories(tosavk_cli PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(tosavk_cli PRIVATE TOSAVK_VERSION="${PROJECT_VERSION}")
target_link_libraries(tosavk_cli PRIVATE tosavk_session tosavk_tosa CLI11::CLI11 nlohmann_json::nlohmann_json ZLIB::ZLIB)
tosavk_precompile(tosavk_cli)
set_target_properties(tosavk_cli PROPERTIES OUTPUT_NAME tosavk)
# These are mostly their libraries' templates, and no time is spent in them.
set_source_files_properties(main.cpp json.cpp test_case.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
add_subdirectory(static)
