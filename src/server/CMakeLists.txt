find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)

godwit_layer(server USES api SOURCES
  adapters.cpp
  config.cpp
  config_schema.cpp
  config_toml.cpp
  model_files.cpp
  model_host.cpp
  paths.cpp
  state_table.cpp
  uuid.cpp)
target_link_libraries(godwit_server PRIVATE nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
# Templates are most of these files' compile time, and they need no speed.
set_source_files_properties(config.cpp config_schema.cpp config_toml.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)
