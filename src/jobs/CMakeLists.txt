godwit_layer(jobs USES base SOURCES listeners.cpp running_job.cpp worker_pool.cpp)
