# Small graphs for the tests of the front ends, in build/samples/.
add_executable(write_samples write_samples.cpp)
tosavk_unoptimized(write_samples)
target_link_libraries(write_samples PRIVATE tosavk_tosa)

set(folder ${PROJECT_BINARY_DIR}/samples)
file(MAKE_DIRECTORY ${folder})
add_custom_command(OUTPUT ${folder}/pair.tosa COMMAND write_samples WORKING_DIRECTORY ${folder} DEPENDS write_samples)
add_custom_target(samples ALL DEPENDS ${folder}/pair.tosa)
