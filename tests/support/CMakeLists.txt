add_library(test_support STATIC files.cpp)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(test_support PRIVATE GODWIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC godwit_base GTest::gtest rapidcheck)
# Tests check behaviour and need no speed of their own; this halves their compile time.
target_compile_options(test_support PUBLIC $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O1>)

# For the tests that run models.
add_library(test_models STATIC devices.cpp models.cpp)
target_link_libraries(test_models PUBLIC test_support test_reference godwit_cpu godwit_cuda godwit_webgpu
  godwit_runtime)
