include(Embed)

godwit_layer(api USES cpu cuda engine hub text SOURCES
  adapters.cpp devices.cpp engine.cpp loading.cpp model.cpp models.cpp tokenizers.cpp)
godwit_embed(godwit_api demo_model ${PROJECT_SOURCE_DIR}/assets/demo.pth)
