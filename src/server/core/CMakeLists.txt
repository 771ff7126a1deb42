find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
find_path(LIBJWT_INCLUDE_DIR jwt.h REQUIRED)
find_library(LIBJWT_LIBRARY jwt REQUIRED)

godwit_layer(server_core USES api http SOURCES
  adapters.cpp
  admin_gate.cpp
  admin_tokens.cpp
  call.cpp
  call_limits.cpp
  caller.cpp
  chat_fields.cpp
  chat_history.cpp
  database.cpp
  downloads.cpp
  edit_distance.cpp
  embedding_fields.cpp
  engine_totals.cpp
  handlers.cpp
  ignored_fields.cpp
  json.cpp
  json_document.cpp
  json_text.cpp
  log.cpp
  metrics.cpp
  model_catalog.cpp
  model_files.cpp
  model_list.cpp
  model_loader.cpp
  model_origin.cpp
  model_registry.cpp
  model_registry_demand.cpp
  model_registry_swap.cpp
  openapi.cpp
  queue_budget.cpp
  replica_router.cpp
  response_archive.cpp
  response_store.cpp
  sampling_fields.cpp
  schema.cpp
  served_model.cpp
  services.cpp
  settings.cpp
  stamps.cpp
  state_store.cpp
  streaming.cpp
  task_thread.cpp
  token_format.cpp
  uuid.cpp)
target_link_libraries(godwit_server_core
  PUBLIC nlohmann_json::nlohmann_json spdlog::spdlog
  PRIVATE Boost::headers OpenSSL::Crypto prometheus-cpp::core SQLite::SQLite3 ${LIBJWT_LIBRARY})
target_include_directories(godwit_server_core SYSTEM PRIVATE ${LIBJWT_INCLUDE_DIR})
# Templates are most of these files' compile time, and they need no speed.
set_source_files_properties(openapi.cpp schema.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)
