include(Embed)
include(WorldVocabulary)
find_package(nlohmann_json REQUIRED)

godwit_layer(text USES base SOURCES
  piece_trie.cpp
  tokenizer.cpp
  unicode.cpp
  utf8_stream.cpp
  vocabulary.cpp
  vocabulary_json.cpp
  vocabulary_text.cpp)
target_link_libraries(godwit_text PRIVATE nlohmann_json::nlohmann_json)

godwit_world_vocabulary(vocabulary)
godwit_embed(godwit_text world_vocabulary ${vocabulary})
