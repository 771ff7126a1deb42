godwit_layer(model USES graph formats SOURCES
  builder.cpp
  checkpoint.cpp
  container_gguf.cpp
  container_hugging_face.cpp
  container_rwkv_cpp.cpp
  definition.cpp
  embedder.cpp
  emitter.cpp
  encoder.cpp
  equalisation.cpp
  export_gguf.cpp
  export_st.cpp
  fingerprint.cpp
  fit.cpp
  hook_site.cpp
  initial_state.cpp
  lora.cpp
  lora_blend.cpp
  lora_file.cpp
  lora_merge.cpp
  memory_budget.cpp
  model.cpp
  name_table.cpp
  names_fla.cpp
  names_gguf.cpp
  names_rwkv_cpp.cpp
  names_rwkv_rs.cpp
  names_st.cpp
  names_transformers.cpp
  random_checkpoint.cpp
  reranker_file.cpp
  saved_model.cpp
  split.cpp
  stored_tensors.cpp
  tensor_stream.cpp
  unwrap.cpp
  v4.cpp
  v5.cpp
  v6.cpp
  v7.cpp
  v7a.cpp
  versions.cpp)
# These are alike by design, down to their private names.
set_source_files_properties(v4.cpp v5.cpp v6.cpp v7.cpp v7a.cpp names_fla.cpp names_gguf.cpp
  names_rwkv_cpp.cpp names_rwkv_rs.cpp names_st.cpp names_transformers.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
