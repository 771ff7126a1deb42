godwit_layer(openai USES server_core SOURCES
  chat.cpp
  completion_text.cpp
  completions.cpp
  constraints.cpp
  embeddings.cpp
  envelope.cpp
  fields.cpp
  messages.cpp
  response_writer.cpp
  responses.cpp
  routes.cpp
  token_format.cpp)
target_link_libraries(godwit_openai PRIVATE OpenSSL::Crypto)
