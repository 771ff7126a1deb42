godwit_test(model SOURCES golden_test.cpp loading_test.cpp random_test.cpp USES test_models)
