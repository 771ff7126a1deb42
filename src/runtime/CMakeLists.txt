godwit_layer(runtime USES model SOURCES job_pool.cpp pipelined_runtime.cpp plan.cpp runtime.cpp state.cpp)
