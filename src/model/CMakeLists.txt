godwit_layer(model USES graph formats SOURCES
  builder.cpp
  checkpoint.cpp
  definition.cpp
  encoder.cpp
  initial_state.cpp
  model.cpp
  name_table.cpp
  names_fla.cpp
  names_gguf.cpp
  names_st.cpp
  names_transformers.cpp
  random_checkpoint.cpp
  v7.cpp)
