find_package(nlohmann_json REQUIRED)
# Debian 12 has no CMake package for libzip.
find_path(LIBZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(LIBZIP_LIBRARY zip REQUIRED)

godwit_layer(formats USES base SOURCES
  ggml_blocks.cpp
  ggml_records.cpp
  gguf.cpp
  hugging_face.cpp
  pickle.cpp
  placement.cpp
  pth.cpp
  rwkv_cpp.cpp
  safetensors.cpp
  tensor_file.cpp
  zip_archive.cpp)
target_include_directories(godwit_formats SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
target_link_libraries(godwit_formats PRIVATE nlohmann_json::nlohmann_json ${LIBZIP_LIBRARY})
