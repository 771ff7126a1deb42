find_package(nlohmann_json REQUIRED)

godwit_test(text
  SOURCES bpe_test.cpp chat_prompt_test.cpp reply_stream_test.cpp template_choice_test.cpp
          text_file_test.cpp tokenizer_json_test.cpp tokenizer_test.cpp utf8_stream_test.cpp
          vocabulary_test.cpp
  USES godwit_text nlohmann_json::nlohmann_json)
