find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_subdirectory(reference)
add_subdirectory(support)

# godwit_test(<name> SOURCES <file>... USES <target>...) defines the program test_<name>.
function(godwit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE ${arg_USES} test_support GTest::gtest_main)
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  gtest_discover_tests(test_${name} TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
    PROPERTIES TIMEOUT 300)
endfunction()

add_subdirectory(base)
add_subdirectory(formats)
add_subdirectory(text)
add_subdirectory(backend)
add_subdirectory(model)
add_subdirectory(runtime)
add_subdirectory(engine)
add_subdirectory(hub)
add_subdirectory(api)
