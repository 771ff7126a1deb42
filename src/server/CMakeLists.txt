include(Embed)

find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(tomlplusplus REQUIRED)

add_subdirectory(http)

godwit_layer(server USES api http SOURCES
  adapters.cpp
  api_keys.cpp
  config.cpp
  config_schema.cpp
  config_toml.cpp
  json.cpp
  json_document.cpp
  metrics.cpp
  model_files.cpp
  model_host.cpp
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
  paths.cpp
  pump.cpp
  server.cpp
  state_table.cpp
  uuid.cpp)
godwit_embed(godwit_server openapi_document openapi.json)
target_link_libraries(godwit_server
  PUBLIC nlohmann_json::nlohmann_json
  PRIVATE OpenSSL::Crypto prometheus-cpp::core tomlplusplus::tomlplusplus)
# Templates are most of these files' compile time, and they need no speed.
set_source_files_properties(config.cpp config_schema.cpp config_toml.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)
