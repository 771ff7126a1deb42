godwit_layer(engine USES runtime SOURCES generator.cpp speed.cpp)
