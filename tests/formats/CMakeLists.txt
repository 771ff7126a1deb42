godwit_test(formats USES godwit_formats SOURCES
  ggml_test.cpp
  pickle_test.cpp
  placement_test.cpp
  pth_test.cpp
  safetensors_test.cpp
  tensor_file_test.cpp)
