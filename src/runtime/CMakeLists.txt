godwit_layer(runtime USES model SOURCES step_job_pool.cpp pipelined_runtime.cpp plan.cpp runtime.cpp state.cpp)
