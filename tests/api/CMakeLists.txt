godwit_test(api SOURCES choice_test.cpp USES godwit_api)
