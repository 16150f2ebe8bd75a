add_executable(run_model ${PROJECT_SOURCE_DIR}/examples/c/run_model.c)
target_compile_options(run_model PRIVATE -std=c99 -pedantic)
target_link_libraries(run_model PRIVATE tosavk)

if(TOSAVK_HAS_VULKAN)
  tosavk_test(capi tosavk tosavk_tosa GTest::gmock)
endif()
