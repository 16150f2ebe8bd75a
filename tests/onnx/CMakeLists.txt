if(TOSAVK_ONNX)
  tosavk_test(onnx tosavk_onnx)
endif()
