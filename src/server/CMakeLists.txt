include(Embed)
include(Web)

find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)

# A dialect uses core and no other dialect. This folder only assembles them.
add_subdirectory(http)
add_subdirectory(core)
add_subdirectory(openai)
add_subdirectory(ai00)
add_subdirectory(batch)

godwit_layer(server USES ai00 batch openai SOURCES openapi.cpp page.cpp server.cpp status_routes.cpp)
godwit_embed(godwit_server openapi_document openapi.json)
godwit_embed(godwit_server ai00_openapi_document ai00/openapi.json)
godwit_web_files(page page)
godwit_embed_files(godwit_server page_files ${page})
set_source_files_properties(status_routes.cpp PROPERTIES
  COMPILE_DEFINITIONS GODWIT_VERSION="${PROJECT_VERSION}")
# Templates are most of this file's compile time, and it needs no speed.
set_source_files_properties(openapi.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)
