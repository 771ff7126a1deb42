// Measures the World tokenizer on one thread: the time to build it, and its speed on each file
// given. Use files of a megabyte or more, since the processor learns the branches of a short one by
// heart.

#include "text/tokenizer.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/file_source.hpp"
#include "base/system.hpp"

namespace godwit {
namespace {

template <class Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The median of the runs that fit in a second.
template <class Action>
double median_seconds_of(const Action& action) {
  std::vector<double> runs;
  double total = 0;
  while (total < 1) total += runs.emplace_back(seconds_of(action));
  std::ranges::sort(runs);
  return runs[runs.size() / 2];
}

void measure(const Tokenizer& tokenizer, const std::filesystem::path& path) {
  const std::string text(file_source(path)->read_all().text());
  if (text.empty()) fail(ErrorCode::InvalidArgument, "{} is empty. Give some text.", path.string());
  std::vector<TokenId> tokens;
  std::string decoded;
  const double encoding = median_seconds_of([&] { tokens = tokenizer.encode(text); });
  const double decoding = median_seconds_of([&] { decoded = tokenizer.decode(tokens); });
  if (decoded != text) fail(ErrorCode::Internal, "{} did not survive a round trip", path.string());

  const auto bytes = static_cast<double>(text.size());
  fmt::print("{:<24} {:>6.2f} {:>12.2f} {:>12.0f} {:>12.0f}\n", path.filename().string(),
             bytes / 1e6, bytes / static_cast<double>(tokens.size()), bytes / 1e6 / encoding,
             bytes / 1e6 / decoding);
}

void run(std::span<char*> paths) {
  fmt::print("{}\nWorld tokenizer built in {:.0f} ms\n", cpu_name(),
             1e3 * seconds_of(world_tokenizer));
  fmt::print("{:<24} {:>6} {:>12} {:>12} {:>12}\n", "file", "MB", "bytes/token", "encode MB/s",
             "decode MB/s");
  for (const char* path : paths) measure(*world_tokenizer(), path);
}

}  // namespace
}  // namespace godwit

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: bench_tokenizer TEXT_FILE...\n", stderr);
    return 2;
  }
  try {
    godwit::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
