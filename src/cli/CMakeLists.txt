find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
if(WIN32)
  set(line_editor line_editor_console.cpp)
else()
  find_path(LIBEDIT_INCLUDE_DIR histedit.h REQUIRED)
  find_library(LIBEDIT_LIBRARY edit REQUIRED)
  set(line_editor line_editor.cpp)
endif()

godwit_layer(cli USES api calibration server SOURCES
  arguments.cpp
  batch.cpp
  bench.cpp
  chat.cpp
  chat_files.cpp
  chat_input.cpp
  chat_session.cpp
  chat_settings.cpp
  check.cpp
  completions.cpp
  console.cpp
  convert.cpp
  devices.cpp
  dump.cpp
  eval.cpp
  generate.cpp
  grammar_flags.cpp
  inspect.cpp
  json_file.cpp
  limit_flags.cpp
  ${line_editor}
  loading.cpp
  logits.cpp
  model_flags.cpp
  models.cpp
  outputs.cpp
  prompt_file.cpp
  sampling_flags.cpp
  serve.cpp
  served_model_flags.cpp
  token_list.cpp
  tokenize.cpp)
target_link_libraries(godwit_cli PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ${LIBEDIT_LIBRARY})
target_include_directories(godwit_cli SYSTEM PRIVATE ${LIBEDIT_INCLUDE_DIR})
target_compile_definitions(godwit_cli PRIVATE GODWIT_VERSION="${PROJECT_VERSION}")
set_source_files_properties(arguments.cpp PROPERTIES
  # CLI11 is most of this file's compile time, and needs no speed.
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O0>)

add_executable(godwit main.cpp)
target_link_libraries(godwit PRIVATE godwit_cli)
set_target_properties(godwit PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
