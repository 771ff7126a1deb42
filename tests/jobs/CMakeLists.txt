godwit_test(jobs SOURCES building_test.cpp handles_test.cpp scheduling_test.cpp USES godwit_jobs)
