godwit_test(engine
  SOURCES evaluation_test.cpp guessing_test.cpp passages_test.cpp quantisation_test.cpp
          token_sampler_test.cpp
  USES godwit_engine test_models GTest::gmock)

godwit_test(scheduler
  SOURCES continuation_test.cpp embedding_test.cpp fairness_test.cpp invisible_test.cpp
          load_test.cpp memory_test.cpp numbers_test.cpp prefix_cache_test.cpp prefix_tree_test.cpp reuse_test.cpp rig.cpp
          scoring_test.cpp shared_cache_test.cpp shortage_test.cpp speculation_test.cpp
          stopping_test.cpp
  USES godwit_engine godwit_grammar test_models GTest::gmock)
