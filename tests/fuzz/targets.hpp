#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "godwit/error.hpp"

namespace godwit::fuzz {

using Inputs = std::vector<std::string>;

/// One parser, with all that goes on to use what it accepts.
struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  /// Inputs that it accepts to the end, for a fuzzer to start from.
  Inputs (*seeds)();
  bool has_json = false;
};

std::span<const Target> targets();

/// Gives the refusal, if there is one. Any other exception is a fault, and so is an internal error
/// or a message that could drive a terminal: all of them are thrown on.
std::optional<Error> refusal_of(const Target& target, std::string_view input);

/// Throws what no target passes for a refusal, unless the condition holds.
void expect_that(bool condition, std::string_view otherwise);

/// The lines of tests/fuzz/seeds/NAME.txt.
Inputs seed_lines(std::string_view name);

/// A .pth, or a bare pickle, around which it puts an archive with storages and checksums.
void fuzz_pickle(std::string_view input);
/// A model, a LoRA or a tuned state; or the JSON files of a Hugging Face folder.
void fuzz_safetensors(std::string_view input);
void fuzz_gguf(std::string_view input);
void fuzz_rwkv_cpp(std::string_view input);
/// A saved model or state, which it seals again if need be; or a state in ai00's CBOR.
void fuzz_saved(std::string_view input);
void fuzz_vocabulary(std::string_view input);
void fuzz_kbnf(std::string_view input);
void fuzz_regex(std::string_view input);
void fuzz_schema(std::string_view input);
/// A path, a space and a body; or the lines of a batch file.
void fuzz_request(std::string_view input);

Inputs pickle_seeds();
Inputs safetensors_seeds();
Inputs gguf_seeds();
Inputs rwkv_cpp_seeds();
Inputs saved_seeds();
Inputs vocabulary_seeds();
Inputs request_seeds();

}  // namespace godwit::fuzz
