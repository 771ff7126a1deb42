include(Embed)
find_package(nlohmann_json REQUIRED)

godwit_layer(api USES cpu cuda webgpu engine grammar hub jobs text SOURCES
  adapters.cpp conversation.cpp devices.cpp draft.cpp engine.cpp grammars.cpp loading.cpp model.cpp
  models.cpp saving.cpp state_registry.cpp text_jobs.cpp tokenizers.cpp)
target_link_libraries(godwit_api PRIVATE nlohmann_json::nlohmann_json)
target_sources(godwit_api PRIVATE device_check.cpp)
set_source_files_properties(device_check.cpp PROPERTIES
  COMPILE_DEFINITIONS GODWIT_VERSION="${PROJECT_VERSION}")
godwit_embed(godwit_api demo_model ${PROJECT_SOURCE_DIR}/assets/demo.pth)
