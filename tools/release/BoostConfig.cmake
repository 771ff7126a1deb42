# Boost as libraries.sh leaves it: this machine's headers, and Boost.URL compiled for the target.

if(NOT TARGET Boost::headers)
  cmake_path(SET boost_prefix NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../..)
  add_library(Boost::headers INTERFACE IMPORTED)
  target_include_directories(Boost::headers INTERFACE ${boost_prefix}/include)
  add_library(Boost::url STATIC IMPORTED)
  set_target_properties(Boost::url PROPERTIES IMPORTED_LOCATION ${boost_prefix}/lib/libboost_url.a)
  target_link_libraries(Boost::url INTERFACE Boost::headers)
endif()
