godwit_test(c SOURCES interface_test.cpp USES godwit_c)
