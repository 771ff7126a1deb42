godwit_test(backend
  SOURCES plain_sampler.cpp rig.cpp job_test.cpp operations_test.cpp sampling_test.cpp
  USES test_models)
