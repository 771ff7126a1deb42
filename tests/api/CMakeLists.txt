set(sources choice_test.cpp engine_test.cpp session_test.cpp models_test.cpp text_jobs_test.cpp)
list(APPEND sources device_check_test.cpp)
if(GODWIT_DOWNLOADS)
  list(APPEND sources fetch_test.cpp)
  set(libraries test_mock_hub)
endif()

godwit_test(api SOURCES ${sources} USES godwit_api ${libraries})
