#pragma once

/* Marks what the shared library offers. All else in it is hidden. */
#if defined(__GNUC__) && !defined(__EMSCRIPTEN__)
#define GODWIT_API __attribute__((visibility("default")))
#else
#define GODWIT_API
#endif
