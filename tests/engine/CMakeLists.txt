godwit_test(engine
  SOURCES evaluation_test.cpp generator_test.cpp passages_test.cpp quantisation_test.cpp
          token_sampler_test.cpp
  USES godwit_engine test_models)
