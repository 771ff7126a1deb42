godwit_test(grammar
  SOURCES kbnf_test.cpp masks_test.cpp reply_test.cpp schema_test.cpp
  USES godwit_grammar)

# The Python tests drive this, to compare with other implementations.
add_executable(grammar_probe probe.cpp)
target_link_libraries(grammar_probe PRIVATE godwit_grammar)
set_target_properties(grammar_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
