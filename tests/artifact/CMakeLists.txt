if(TOSAVK_HAS_VULKAN)
  tosavk_test(artifact tosavk_test_support tosavk_backend GTest::gmock)
  target_sources(artifact_test PRIVATE ../kernels/symbolic_cases.cpp ../backend/programs.cpp ../backend/rig.cpp)
endif()
