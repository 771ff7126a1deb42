find_package(nlohmann_json REQUIRED)

godwit_layer(engine USES runtime text
  SOURCES evaluation.cpp generator.cpp passages.cpp speed.cpp token_sampler.cpp)
target_link_libraries(godwit_engine PRIVATE nlohmann_json::nlohmann_json)
