godwit_layer(model USES graph formats SOURCES
  builder.cpp
  checkpoint.cpp
  definition.cpp
  encoder.cpp
  initial_state.cpp
  model.cpp
  random_checkpoint.cpp
  v7.cpp)
