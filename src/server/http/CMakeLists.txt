find_package(OpenSSL REQUIRED)

godwit_layer(http USES base SOURCES
  connection.cpp
  connection_exchange.cpp
  content_types.cpp
  memory_reserve.cpp
  message.cpp
  network.cpp
  origins.cpp
  router.cpp
  server.cpp
  wire.cpp
  workers.cpp)
target_link_libraries(godwit_http PRIVATE Boost::headers OpenSSL::SSL)
