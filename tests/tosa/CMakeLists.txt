tosavk_test(tosa tosavk_tosa)
# Some tests write files that the writer never would.
target_include_directories(tosa_test SYSTEM PRIVATE $<TARGET_PROPERTY:tosavk_tosa,INCLUDE_DIRECTORIES>)
