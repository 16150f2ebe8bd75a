add_executable(tosa_rewrite rewrite.cpp)
target_link_libraries(tosa_rewrite PRIVATE tosavk_tosa)
