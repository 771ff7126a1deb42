if(NOT GODWIT_HAS_WEBGPU)
  godwit_layer(webgpu USES graph SOURCES absent.cpp)
  return()
endif()

file(GLOB shaders shaders/*.wgsl)
set(join ${PROJECT_SOURCE_DIR}/cmake/JoinShaders.cmake)
set(shader_table ${PROJECT_BINARY_DIR}/generated/godwit_webgpu/shader_files.cpp)
add_custom_command(OUTPUT ${shader_table}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/shaders -DOUTPUT=${shader_table} -P ${join}
  DEPENDS shaders ${shaders} ${join}
  VERBATIM)

godwit_layer(webgpu USES graph SOURCES
  context.cpp
  device.cpp
  executor.cpp
  kernel_call.cpp
  matmul.cpp
  memory.cpp
  readout.cpp
  recorder.cpp
  shader_text.cpp
  slots.cpp
  step_job.cpp
  weight.cpp
  ${shader_table})

# gpu.hpp on wgpu-native.
target_sources(godwit_webgpu PRIVATE
  native/adapters.cpp
  native/gpu.cpp
  native/library.cpp
  native/queue.cpp
  native/session.cpp
  native/vulkan_memory.cpp)
target_include_directories(godwit_webgpu SYSTEM PRIVATE ${GODWIT_WGPU_DIR}/include)
set_source_files_properties(native/library.cpp PROPERTIES
  COMPILE_DEFINITIONS GODWIT_WGPU_LIBRARY="libwgpu_native${CMAKE_SHARED_LIBRARY_SUFFIX}")
