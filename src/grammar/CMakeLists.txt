find_package(nlohmann_json REQUIRED)

godwit_layer(grammar USES base text SOURCES
  compiled_grammar.cpp
  conjunction.cpp
  dfa.cpp
  exclusions.cpp
  expression.cpp
  grammar_cache.cpp
  item_sets.cpp
  json_formats.cpp
  json_numbers.cpp
  json_schema.cpp
  json_syntax.cpp
  kbnf.cpp
  masks.cpp
  network.cpp
  parser.cpp
  regex.cpp
  regex_classes.cpp
  reply_grammar.cpp
  rules.cpp
  scanner.cpp
  schema.cpp
  schema_text.cpp
  schema_values.cpp
  spelling.cpp
  symbol_set.cpp
  token_index.cpp
  unicode_sets.cpp)
# The text layer has found PCRE2 and utf8proc.
target_link_libraries(godwit_grammar PRIVATE
  nlohmann_json::nlohmann_json ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})
target_include_directories(godwit_grammar SYSTEM PRIVATE
  ${PCRE2_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
target_compile_definitions(godwit_grammar PRIVATE PCRE2_CODE_UNIT_WIDTH=8)
