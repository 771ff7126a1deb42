godwit_layer(batch USES server_core SOURCES
  input.cpp
  journal.cpp
  lines.cpp
  record.cpp
  runner.cpp)
