find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS url)
find_package(FastFloat REQUIRED)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

godwit_layer(base SOURCES
  abort_guard.cpp
  append_file.cpp
  atomic_file.cpp
  broken_pipes.cpp
  byte_source.cpp
  encoding.cpp
  file_lock.cpp
  file_source.cpp
  host_memory.cpp
  input_watch.cpp
  interrupt.cpp
  processor.cpp
  progress.cpp
  quiet_drivers.cpp
  quote.cpp
  shared_library.cpp
  system.cpp
  tensor_view.cpp
  thread_pool.cpp
  url.cpp
  user_folders.cpp)
target_link_libraries(godwit_base
  PUBLIC FastFloat::fast_float fmt::fmt Threads::Threads PRIVATE Boost::url ${CMAKE_DL_LIBS})
