godwit_test(runtime SOURCES plan_test.cpp runtime_test.cpp USES test_models)
