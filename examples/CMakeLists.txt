# Each example uses the public headers alone, and is also a test of what it prints.
function(godwit_example name expected)
  add_executable(example_${name} ${name}.cpp)
  target_link_libraries(example_${name} PRIVATE godwit_api)
  add_test(NAME example.${name} COMMAND example_${name})
  set_tests_properties(example.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}")
endfunction()

godwit_example(layer_outputs "layer 3: 12 rows of 256, root mean square [0-9]")
godwit_example(steering "strength 0: A river is a large natural.*strength 2: A river is.*[A-Z][A-Z]")
godwit_example(chat "What is a river.*natural stream.*What is a computer.*a machine")
godwit_example(many_jobs "A river is a large.*A computer is a machine for performing calculations automatically .53 tokens.*A rainbow is")
godwit_example(own_model "de grutto .: 3 words, 3 lookups")
