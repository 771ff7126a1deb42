# The examples are also a project of their own, which finds an installed Godwit:
#
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build-examples && ctest --test-dir build-examples
cmake_minimum_required(VERSION 3.25)
project(godwit_examples LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(godwit 0.1 REQUIRED)
  enable_testing()
endif()

# Each is also a test of what it prints.
function(godwit_example source expected)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE godwit::godwit $<TARGET_NAME_IF_EXISTS:godwit_options>)
  add_test(NAME example.${name} COMMAND example_${name})
  set_tests_properties(example.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}")
endfunction()

godwit_example(generate.c "^ a machine for performing calculations automatically")
godwit_example(layer_outputs.cpp "layer 3: 12 rows of 256, root mean square [0-9]")
godwit_example(steering.cpp "strength 0: A river is a large natural.*strength 2: A river is.*[A-Z][A-Z]")
godwit_example(chat.cpp "What is a river.*natural stream.*What is a computer.*a machine")
godwit_example(many_jobs.cpp "A river is a large.*A computer is a machine for performing calculations automatically .53 tokens.*A rainbow is")
godwit_example(own_model.cpp "de grutto .: 3 words, 3 lookups")
