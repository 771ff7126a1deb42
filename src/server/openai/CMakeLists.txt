godwit_layer(openai USES server_core SOURCES
  chat.cpp
  completion_text.cpp
  completions.cpp
  constraints.cpp
  embeddings.cpp rerank.cpp
  envelope.cpp
  fields.cpp
  item_id.cpp
  messages.cpp
  response_writer.cpp
  responses.cpp
  routes.cpp
  schemas.cpp
  state_making.cpp
  state_routes.cpp
  token_details.cpp
  tokenizer_routes.cpp)
target_link_libraries(godwit_openai PRIVATE OpenSSL::Crypto)
# Templates are most of this file's compile time, and it needs no speed.
set_source_files_properties(schemas.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)
