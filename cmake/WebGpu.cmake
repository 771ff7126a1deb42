# Decides whether the WebGPU back end is built: sets GODWIT_HAS_WEBGPU.

set(GODWIT_WEBGPU AUTO CACHE STRING "Build the WebGPU back end; AUTO does if there is wgpu-native")
set_property(CACHE GODWIT_WEBGPU PROPERTY STRINGS AUTO ON OFF)
set(GODWIT_WGPU_DIR ${PROJECT_SOURCE_DIR}/build/wgpu CACHE PATH
  "wgpu-native 27, as include/ and lib/; run.sh puts it here")

# Nowhere else is searched: the interface changes from one version to the next.
set(GODWIT_WGPU_LIBRARY ${GODWIT_WGPU_DIR}/lib/libwgpu_native${CMAKE_SHARED_LIBRARY_SUFFIX})
set(GODWIT_HAS_WEBGPU OFF)
if(GODWIT_WEBGPU AND EXISTS ${GODWIT_WGPU_LIBRARY})
  set(GODWIT_HAS_WEBGPU ON)
elseif(GODWIT_WEBGPU AND NOT GODWIT_WEBGPU STREQUAL "AUTO")
  message(FATAL_ERROR
    "GODWIT_WEBGPU is ON, but there is no ${GODWIT_WGPU_LIBRARY}. Build with ./run.sh, which "
    "fetches it, or set GODWIT_WGPU_DIR.")
endif()
