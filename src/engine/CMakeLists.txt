find_package(nlohmann_json REQUIRED)

godwit_layer(engine USES runtime store text SOURCES
  admission_queue.cpp
  advised_sampling.cpp
  batch_step.cpp
  channel.cpp
  embedding_plan.cpp
  entry_steps.cpp
  evaluation.cpp
  events.cpp
  fair_share.cpp
  grammar_matcher.cpp
  model_state.cpp
  parking.cpp
  passages.cpp
  prefix_cache.cpp
  prefix_reuse.cpp
  prepared_request.cpp
  sampling_options.cpp
  scheduler.cpp
  sequence.cpp
  sequence_group.cpp
  shared_cache.cpp
  shared_entries.cpp
  sizing.cpp
  slot_memory.cpp
  snapshot_plan.cpp
  speculation/draft.cpp
  speculation/forced_text.cpp
  speculation/guess_plan.cpp
  speculation/lookup.cpp
  speculation/ngram_index.cpp
  speculation/speculator.cpp
  speculation/step_costs.cpp
  speculation/verifier.cpp
  speed.cpp
  token_sampler.cpp)
target_link_libraries(godwit_engine PRIVATE nlohmann_json::nlohmann_json)
