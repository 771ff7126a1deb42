godwit_test(engine SOURCES generator_test.cpp USES godwit_engine test_models)
