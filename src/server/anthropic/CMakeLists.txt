godwit_layer(anthropic USES server_core SOURCES
  message_writer.cpp
  messages.cpp
  routes.cpp
  schemas.cpp)
# Templates are most of this file's compile time, and it needs no speed.
set_source_files_properties(schemas.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)
