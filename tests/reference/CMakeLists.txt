add_library(test_reference STATIC arithmetic.cpp mixing.cpp model.cpp random_model.cpp)
target_include_directories(test_reference PUBLIC ${PROJECT_SOURCE_DIR}/tests)
# It links no layer, so a mistake in src/ cannot be repeated here.
target_link_libraries(test_reference PRIVATE godwit_options)
# Tests spend most of their time in these loops, in debug builds too.
target_compile_options(test_reference PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O3>)

godwit_test(formulas SOURCES model_test.cpp USES test_models)
