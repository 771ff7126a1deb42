godwit_test(base SOURCES files_test.cpp tensor_test.cpp thread_pool_test.cpp USES godwit_base)
