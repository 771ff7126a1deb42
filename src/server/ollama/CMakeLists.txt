godwit_layer(ollama USES server_core SOURCES
  embeddings.cpp
  generation.cpp
  messages.cpp
  models.cpp
  reply_writer.cpp
  routes.cpp
  schemas.cpp)
# Templates are most of this file's compile time, and it needs no speed.
set_source_files_properties(schemas.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)
