godwit_layer(graph USES base
  SOURCES compose.cpp hook_points.cpp passes.cpp program.cpp quantise.cpp sampling.cpp step.cpp)
