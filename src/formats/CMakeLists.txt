find_package(nlohmann_json REQUIRED)
# Debian 12 has no CMake package for libzip.
find_path(LIBZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(LIBZIP_LIBRARY zip REQUIRED)
find_path(LIBDEFLATE_INCLUDE_DIR libdeflate.h REQUIRED)
find_library(LIBDEFLATE_LIBRARY deflate REQUIRED)
find_package(ZLIB REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

godwit_layer(formats USES base SOURCES
  crc32.cpp
  ggml_blocks.cpp
  ggml_records.cpp
  gguf.cpp
  gguf_writer.cpp
  hugging_face.cpp
  json_object.cpp
  own_file.cpp
  peft_config.cpp
  pickle.cpp
  placement.cpp
  pth.cpp
  read_buffer.cpp
  rwkv_cpp.cpp
  safetensors.cpp
  storage_checksum.cpp
  streamed_tensor.cpp
  tensor_file.cpp
  zip_archive.cpp)
target_include_directories(godwit_formats SYSTEM PRIVATE
  ${LIBDEFLATE_INCLUDE_DIR} ${LIBZIP_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_link_libraries(godwit_formats PRIVATE
  nlohmann_json::nlohmann_json ZLIB::ZLIB ${LIBDEFLATE_LIBRARY} ${LIBZIP_LIBRARY} ${XXHASH_LIBRARY})
