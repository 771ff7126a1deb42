godwit_test(backend
  SOURCES plain_sampler.cpp rig.cpp cpu_test.cpp operations_test.cpp quantised_test.cpp
    sampling_test.cpp step_job_test.cpp
  USES test_models)

if(GODWIT_HAS_WEBGPU)
  target_sources(test_backend PRIVATE webgpu_test.cpp)
  # Takes the Vulkan loader's place in test_webgpu.py.
  find_library(GODWIT_VULKAN_LOADER libvulkan.so.1)
  if(GODWIT_VULKAN_LOADER)
    add_library(faulty_vulkan MODULE faulty_vulkan.cpp)
    target_link_libraries(faulty_vulkan PRIVATE godwit_options ${CMAKE_DL_LIBS})
    target_compile_definitions(faulty_vulkan PRIVATE GODWIT_VULKAN_LOADER="${GODWIT_VULKAN_LOADER}")
    set_target_properties(faulty_vulkan PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/faulty_vulkan)
  endif()
endif()
