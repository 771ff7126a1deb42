godwit_layer(calibration USES cpu engine SOURCES
  allocation.cpp calibrate.cpp calibration_text.cpp divergence.cpp gptq.cpp hessian.cpp
  scale_search.cpp stage.cpp stage_fit.cpp)
