godwit_test(server SOURCES config_test.cpp lines_test.cpp many_models_test.cpp
  model_registry_test.cpp replica_router_test.cpp workers_test.cpp
  USES godwit_server GTest::gmock)
