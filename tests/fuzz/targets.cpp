#include "fuzz/targets.hpp"

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>

#include "server/batch/lines.hpp"
#include "support/files.hpp"
#include "support/sources.hpp"

namespace godwit::fuzz {
namespace {

constexpr Target kTargets[] = {
    {"pickle", fuzz_pickle, pickle_seeds},
    {"safetensors", fuzz_safetensors, safetensors_seeds, true},
    {"gguf", fuzz_gguf, gguf_seeds},
    {"rwkv_cpp", fuzz_rwkv_cpp, rwkv_cpp_seeds},
    {"saved", fuzz_saved, saved_seeds, true},
    {"vocabulary", fuzz_vocabulary, vocabulary_seeds, true},
    {"kbnf", fuzz_kbnf, [] { return seed_lines("kbnf"); }},
    {"regex", fuzz_regex, [] { return seed_lines("regex"); }},
    {"schema", fuzz_schema, [] { return seed_lines("schema"); }, true},
    {"request", fuzz_request, request_seeds, true},
};

bool is_control(unsigned char byte) { return byte < ' ' && byte != '\n'; }

}  // namespace

std::span<const Target> targets() { return kTargets; }

std::optional<Error> refusal_of(const Target& target, std::string_view input) {
  try {
    target.run(input);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    expect_that(error.code() != ErrorCode::Internal, message);
    expect_that(std::ranges::none_of(message, is_control),
                fmt::format("a message has a control character: {}", message));
    return error;
  }
  return std::nullopt;
}

void expect_that(bool condition, std::string_view otherwise) {
  if (!condition) throw std::logic_error(std::string(otherwise));
}

Inputs seed_lines(std::string_view name) {
  const std::string text =
      test::read_file(test::source_path(fmt::format("tests/fuzz/seeds/{}.txt", name)));
  Inputs seeds;
  server::batch::visit_lines(*test::source_of(text),
                             [&](const auto& line) { seeds.emplace_back(line.text); });
  return seeds;
}

}  // namespace godwit::fuzz
