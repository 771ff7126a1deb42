find_package(nlohmann_json REQUIRED)

godwit_layer(engine USES runtime store text SOURCES
  channel.cpp
  embedder.cpp
  evaluation.cpp
  events.cpp
  guide.cpp
  model_state.cpp
  order.cpp
  pass.cpp
  passages.cpp
  roster.cpp
  sampling_options.cpp
  scheduler.cpp
  seating.cpp
  shared_cache.cpp
  shared_entries.cpp
  sizing.cpp
  snapshot_plan.cpp
  speed.cpp
  state_cache.cpp
  task.cpp
  token_sampler.cpp
  track.cpp)
target_link_libraries(godwit_engine PRIVATE nlohmann_json::nlohmann_json)
