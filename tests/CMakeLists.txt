find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# godwit_test(<name> SOURCES <file>... USES <target>...) defines the program test_<name>.
function(godwit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE ${arg_USES} test_support GTest::gtest_main)
  godwit_join(test_${name} ${arg_SOURCES})
  # The time goes to the code under test, and the tests compile much sooner so.
  target_compile_options(test_${name} PRIVATE $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${MSVC}>>>:-O1>)
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  gtest_discover_tests(test_${name} TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
    TEST_FILTER -*/webgpu* PROPERTIES TIMEOUT 300)
endfunction()

add_subdirectory(support)
add_subdirectory(reference)
add_subdirectory(base)
add_subdirectory(formats)
add_subdirectory(text)
add_subdirectory(grammar)
add_subdirectory(backend)
add_subdirectory(model)
add_subdirectory(runtime)
add_subdirectory(engine)
add_subdirectory(jobs)
add_subdirectory(hub)
add_subdirectory(api)
add_subdirectory(server)
add_subdirectory(fuzz)

# WebGPU's tests share a process, and so the kernels that it has compiled. These suites are what a
# software GPU has time for; tools/gpu_check.sh runs all of them on a real one.
function(godwit_webgpu_test name device)
  list(TRANSFORM ARGN REPLACE ".+" "On/\\0*/${device}" OUTPUT_VARIABLE patterns)
  list(JOIN patterns : filter)
  add_test(NAME ${name}.${device} COMMAND test_${name} --gtest_filter=${filter})
  set_tests_properties(${name}.${device} PROPERTIES TIMEOUT 900 ENVIRONMENT NODEVICE_SELECT=1)
endfunction()

if(GODWIT_HAS_WEBGPU)
  godwit_webgpu_test(backend webgpu Operations Jobs Sampling WebGpu)
  godwit_webgpu_test(backend webgpu_basic Operations Jobs Sampling)
  godwit_webgpu_test(model webgpu Goldens Hooks Placement)
  godwit_webgpu_test(model webgpu_basic Goldens)
  godwit_webgpu_test(runtime webgpu Runtimes.Last Runtimes.An Runtimes.States Runtimes.AFork)
endif()
