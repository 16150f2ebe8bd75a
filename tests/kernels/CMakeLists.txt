if(TOSAVK_HAS_VULKAN)
  tosavk_test(kernels tosavk_vulkan)
endif()
