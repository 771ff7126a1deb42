find_package(tomlplusplus REQUIRED)
find_path(LIBCBOR_INCLUDE_DIR cbor.h REQUIRED)
find_library(LIBCBOR_LIBRARY cbor REQUIRED)

godwit_layer(ai00 USES server_core SOURCES
  admin/config_files.cpp
  admin/file_routes.cpp
  admin/listing.cpp
  admin/load_request.cpp
  admin/model_routes.cpp
  admin/pull_route.cpp
  admin/routes.cpp
  admin/unzip.cpp
  chat_prompt.cpp
  chooses.cpp
  completions.cpp
  config.cpp
  config_keys.cpp
  config_models.cpp
  config_schema.cpp
  config_toml.cpp
  endpoints.cpp
  key_names.cpp
  model_info.cpp
  paths.cpp
  routes.cpp
  sampler.cpp
  schemas.cpp
  state_cbor.cpp
  states.cpp
  text_chunks.cpp
  vectors.cpp
  web.cpp)
target_link_libraries(godwit_ai00
  PRIVATE OpenSSL::Crypto tomlplusplus::tomlplusplus ${LIBCBOR_LIBRARY} ${LIBZIP_LIBRARY})
target_include_directories(godwit_ai00 SYSTEM PRIVATE ${LIBCBOR_INCLUDE_DIR} ${LIBZIP_INCLUDE_DIR})
# Templates are most of these files' compile time, and they need no speed.
set_source_files_properties(config.cpp config_keys.cpp config_models.cpp config_schema.cpp
  config_toml.cpp model_info.cpp schemas.cpp
  admin/config_files.cpp admin/file_routes.cpp admin/load_request.cpp
  admin/model_routes.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)
