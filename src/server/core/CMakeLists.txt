find_package(prometheus-cpp REQUIRED)

godwit_layer(server_core USES api http SOURCES
  adapters.cpp
  admin_gate.cpp
  admin_tokens.cpp
  call_limits.cpp
  caller.cpp
  chat_history.cpp
  json.cpp
  json_document.cpp
  json_text.cpp
  metrics.cpp
  model_files.cpp
  model_origin.cpp
  model_registry.cpp
  response_store.cpp
  served_model.cpp
  stamps.cpp
  streaming.cpp
  uuid.cpp)
target_link_libraries(godwit_server_core
  PUBLIC nlohmann_json::nlohmann_json
  PRIVATE OpenSSL::Crypto prometheus-cpp::core)
# Templates are most of this file's compile time, and it needs no speed.
set_source_files_properties(admin_tokens.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)
