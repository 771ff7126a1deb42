include(Embed)
include(Web)

find_package(Boost 1.81 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)

# A dialect uses core and no other dialect. This folder only assembles them.
add_subdirectory(http)
add_subdirectory(core)
add_subdirectory(openai)
add_subdirectory(anthropic)
add_subdirectory(ollama)
add_subdirectory(ai00)
add_subdirectory(batch)

godwit_layer(server USES ai00 anthropic batch ollama openai
  SOURCES page.cpp server.cpp status_routes.cpp)
godwit_web_files(page page)
godwit_embed_files(godwit_server page_files ${page})
set_source_files_properties(status_routes.cpp PROPERTIES
  COMPILE_DEFINITIONS GODWIT_VERSION="${PROJECT_VERSION}")
