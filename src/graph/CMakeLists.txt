godwit_layer(graph USES base SOURCES compose.cpp program.cpp quantise.cpp step.cpp)
