include(Embed)
include(WorldVocabulary)
find_package(nlohmann_json REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/encodedstream.h REQUIRED)
find_path(UTFCPP_INCLUDE_DIR utf8/unchecked.h PATH_SUFFIXES utf8cpp REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

godwit_layer(text USES base SOURCES
  chat_prompt.cpp
  compact_json.cpp
  end_token.cpp
  message_text.cpp
  piece_trie.cpp
  pipeline/added_tokens.cpp
  pipeline/bpe.cpp
  pipeline/byte_letters.cpp
  pipeline/component.cpp
  pipeline/decoder.cpp
  pipeline/pipeline_tokenizer.cpp
  pipeline/preparation.cpp
  pipeline/regex_syntax.cpp
  pipeline/steps.cpp
  pipeline/tokenizer_json.cpp
  pipeline/unicode_library.cpp
  reply_stream.cpp
  stop_set.cpp
  template_choice.cpp
  text_file.cpp
  tokenizer.cpp
  tool_calls.cpp
  tool_list.cpp
  unicode.cpp
  utf8_stream.cpp
  vocabulary.cpp
  vocabulary_json.cpp
  vocabulary_text.cpp)
target_link_libraries(godwit_text PRIVATE
  nlohmann_json::nlohmann_json ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})
target_include_directories(godwit_text SYSTEM PRIVATE
  ${PCRE2_INCLUDE_DIR} ${RAPIDJSON_INCLUDE_DIR} ${UTFCPP_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
target_compile_definitions(godwit_text PRIVATE PCRE2_CODE_UNIT_WIDTH=8)

godwit_world_vocabulary(vocabulary)
godwit_embed(godwit_text world_vocabulary ${vocabulary})
