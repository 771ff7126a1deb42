find_package(OpenSSL REQUIRED COMPONENTS Crypto)
# Debian 12 has no CMake package for hiredis.
find_path(HIREDIS_INCLUDE_DIR hiredis/hiredis.h REQUIRED)
find_library(HIREDIS_LIBRARY hiredis REQUIRED)

godwit_layer(store USES base SOURCES address.cpp folder.cpp keys.cpp valkey.cpp)
target_include_directories(godwit_store SYSTEM PRIVATE ${HIREDIS_INCLUDE_DIR})
target_link_libraries(godwit_store PRIVATE OpenSSL::Crypto ${HIREDIS_LIBRARY})
