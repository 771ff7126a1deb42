#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/byte_source.hpp"
#include "godwit/error.hpp"

// What the module asks of the JavaScript around it, web/engine/host.js. An import that has to wait
// suspends the module until its promise is settled, so to C++ it simply blocks. No import throws:
// one that fails returns 0, and leaves the cause as its text.

#ifdef __wasm__
#define GODWIT_IMPORT(name) __attribute__((import_module("godwit"), import_name(#name))) name
#else
#define GODWIT_IMPORT(name) name
#endif

namespace godwit::browser {

/// The text that JavaScript has left for the module.
std::string take_text();

/// Gives the result of an import, or throws its cause if it is 0.
int checked(int result, ErrorCode code);

/// These are copied at once, and make up the answer to the current call.
void give_text(std::string_view text);
void give_bytes(std::span<const std::byte> bytes);

void report_progress(std::uint64_t done, std::uint64_t total);

/// One of the Blobs that came with the current call. It can be read until that call ends.
std::shared_ptr<const ByteSource> blob_source(int index, std::string name, std::uint64_t size);

}  // namespace godwit::browser
