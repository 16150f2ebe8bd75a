if(TOSAVK_HAS_VULKAN)
  tosavk_test(kernels tosavk_test_support)
  set_source_files_properties(reference.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
endif()
