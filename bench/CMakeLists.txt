if(NOT TOSAVK_BENCH OR NOT TOSAVK_HAS_VULKAN)
  return()
endif()

find_package(nlohmann_json REQUIRED)

add_executable(bench_graph graph.cpp)
target_link_libraries(bench_graph PRIVATE tosavk_tosa)

add_executable(bench_runner runner.cpp)
target_link_libraries(bench_runner PRIVATE tosavk_backend nlohmann_json::nlohmann_json)

add_executable(bench_session interfaces/session.cpp)
target_link_libraries(bench_session PRIVATE tosavk_session nlohmann_json::nlohmann_json)

add_library(bench_probe STATIC costs/probe.cpp)
target_include_directories(bench_probe PUBLIC ${PROJECT_SOURCE_DIR})
tosavk_unoptimized(bench_probe)
target_link_libraries(bench_probe PUBLIC tosavk_vulkan)

add_executable(bench_costs costs/main.cpp costs/measure.cpp costs/sample.cpp costs/timing.cpp
  costs/workload_text.cpp costs/fit.cpp)
tosavk_unoptimized(bench_costs)
target_link_libraries(bench_costs PRIVATE bench_probe)

find_package(VulkanHeaders CONFIG REQUIRED)
add_executable(bench_latency latency.cpp)
target_link_libraries(bench_latency PRIVATE tosavk_backend Vulkan::Headers ${CMAKE_DL_LIBS})

add_executable(bench_limits limits.cpp)
target_include_directories(bench_limits PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(bench_limits PRIVATE tosavk_backend)

foreach(program graph runner session latency limits)
  tosavk_precompile(bench_${program})
endforeach()
