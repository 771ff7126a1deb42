# Decides whether the WebGPU back end is built: sets GODWIT_HAS_WEBGPU.

set(GODWIT_WEBGPU AUTO CACHE STRING "Build the WebGPU back end; AUTO does if there is wgpu-native")
set_property(CACHE GODWIT_WEBGPU PROPERTY STRINGS AUTO ON OFF)
set(GODWIT_WGPU_DIR ${PROJECT_SOURCE_DIR}/build/wgpu CACHE PATH
  "wgpu-native 27, as include/ and lib/; run.sh puts it here")

if(SKBUILD AND GODWIT_WEBGPU AND NOT EXISTS ${GODWIT_WGPU_DIR})  # pip runs no script first.
  execute_process(COMMAND bash -c "source tools/setup.sh && fetch_wgpu"
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()

# Nowhere else is searched: the interface changes from one version to the next.
set(GODWIT_WGPU_LIBRARY ${GODWIT_WGPU_DIR}/lib/libwgpu_native${CMAKE_SHARED_LIBRARY_SUFFIX})
set(GODWIT_HAS_WEBGPU OFF)
if(GODWIT_WEBGPU AND EXISTS ${GODWIT_WGPU_LIBRARY})
  set(GODWIT_HAS_WEBGPU ON)
  list(APPEND CMAKE_BUILD_RPATH ${GODWIT_WGPU_DIR}/lib)  # It is opened at run time, by name.
elseif(GODWIT_WEBGPU AND NOT GODWIT_WEBGPU STREQUAL "AUTO")
  message(FATAL_ERROR
    "GODWIT_WEBGPU is ON, but there is no ${GODWIT_WGPU_LIBRARY}. Build with ./run.sh, which "
    "fetches it, or set GODWIT_WGPU_DIR.")
endif()
