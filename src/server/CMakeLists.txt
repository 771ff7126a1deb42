include(Embed)
include(Web)

find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(tomlplusplus REQUIRED)

add_subdirectory(http)

godwit_layer(server USES api http SOURCES
  adapters.cpp
  admin/config_files.cpp
  admin/file_routes.cpp
  admin/gate.cpp
  admin/listing.cpp
  admin/load_request.cpp
  admin/model_routes.cpp
  admin/routes.cpp
  admin/tokens.cpp
  admin/unzip.cpp
  ai00/call.cpp
  ai00/chat_prompt.cpp
  ai00/chooses.cpp
  ai00/completions.cpp
  ai00/model_info.cpp
  ai00/routes.cpp
  ai00/sampler.cpp
  ai00/state_cbor.cpp
  ai00/states.cpp
  ai00/text_chunks.cpp
  ai00/vectors.cpp
  ai00/web.cpp
  api_keys.cpp
  batch/input.cpp
  batch/journal.cpp
  batch/lines.cpp
  batch/record.cpp
  batch/runner.cpp
  call_limits.cpp
  config.cpp
  config_schema.cpp
  config_toml.cpp
  content_types.cpp
  json.cpp
  json_document.cpp
  json_writing.cpp
  metrics.cpp
  model_files.cpp
  model_host.cpp
  model_origin.cpp
  openai/chat.cpp
  openai/completion_text.cpp
  openai/completions.cpp
  openai/constraints.cpp
  openai/embeddings.cpp
  openai/envelope.cpp
  openai/fields.cpp
  openai/json_text.cpp
  openai/messages.cpp
  openai/response_store.cpp
  openai/response_writer.cpp
  openai/responses.cpp
  openai/routes.cpp
  openai/spelling.cpp
  openai/tool_results.cpp
  openai/tool_use.cpp
  openapi.cpp
  page.cpp
  paths.cpp
  pump.cpp
  server.cpp
  server_info.cpp
  state_table.cpp
  uuid.cpp)
godwit_embed(godwit_server openapi_document openapi.json)
godwit_embed(godwit_server ai00_openapi_document ai00/openapi.json)
godwit_web_files(page page)
godwit_embed_files(godwit_server page_files ${page})
set_source_files_properties(server_info.cpp PROPERTIES
  COMPILE_DEFINITIONS GODWIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(godwit_server
  PUBLIC nlohmann_json::nlohmann_json
  PRIVATE OpenSSL::Crypto prometheus-cpp::core tomlplusplus::tomlplusplus ${LIBZIP_LIBRARY})
target_include_directories(godwit_server SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
# Templates are most of these files' compile time, and they need no speed.
set_source_files_properties(config.cpp config_schema.cpp config_toml.cpp
  admin/config_files.cpp admin/file_routes.cpp admin/listing.cpp admin/load_request.cpp
  admin/model_routes.cpp admin/tokens.cpp ai00/model_info.cpp openapi.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)
