# nanobind uses Python's stable ABI only if this target exists, and CMake 3.25 does not define it.
# On Linux it has nothing to link.

add_library(Python::SABIModule INTERFACE IMPORTED)
