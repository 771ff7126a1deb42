find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS url)
find_package(FastFloat REQUIRED)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

# These define, for one system, what the headers of this folder declare.
if(WIN32)
  set(system console descriptor machine process user_folders win32)
  list(TRANSFORM system PREPEND windows/)
else()
  set(system abort_guard broken_pipes descriptor desktop input_watch interrupt pages platform
    shared_library system user_folders)
  list(TRANSFORM system PREPEND posix/)
  if(APPLE)
    list(APPEND system macos/machine)
  else()
    list(APPEND system linux/drivers linux/machine)
  endif()
endif()
list(TRANSFORM system APPEND .cpp)

godwit_layer(base SOURCES
  append_file.cpp
  atomic_file.cpp
  byte_source.cpp
  encoding.cpp
  file_lock.cpp
  file_source.cpp
  host_memory.cpp
  processor.cpp
  progress.cpp
  quote.cpp
  tensor_view.cpp
  thread_pool.cpp
  url.cpp
  ${system})
target_link_libraries(godwit_base
  PUBLIC FastFloat::fast_float fmt::fmt Threads::Threads PRIVATE Boost::url ${CMAKE_DL_LIBS})
if(fmt_VERSION VERSION_GREATER_EQUAL 11)  # It moved fmt::join, and later fmt::format, to other headers.
  target_compile_options(godwit_base PUBLIC "SHELL:-include fmt/ranges.h")
endif()
