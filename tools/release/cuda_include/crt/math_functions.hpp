// For Windows, NVIDIA's header defines isinf() and the like in ways that only MSVC accepts.
#pragma push_macro("_WIN32")
#undef _WIN32
int __isinf(double);
#include_next <crt/math_functions.hpp>
#pragma pop_macro("_WIN32")
