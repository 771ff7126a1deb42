#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "cli/loading.hpp"
#include "engine/generator.hpp"
#include "engine/speed.hpp"

// Each command's flags, already checked, and the function that runs it. They throw on failure.

namespace godwit::cli {

struct GenerateFlags {
  ModelFlags model;
  std::string prompt;
  std::string prompt_file;
  GenerationSettings settings;
  std::optional<std::uint64_t> seed;
  std::string save_state;
};
void generate(const GenerateFlags& flags);

struct BenchFlags {
  ModelFlags model;
  std::string shape = "0.1b";  ///< Used when no model is named.
  std::optional<double> density;
  std::vector<std::string> cells{"1x1", "8x1", "1x512"};
  double seconds = 2;
  bool json = false;
};
void bench(const BenchFlags& flags);

struct EvalFlags {
  ModelFlags model;
  std::string text_file;  ///< Exactly one of the two files is named.
  std::string lambada_file;
  int context = 1024;
  std::int64_t limit = std::numeric_limits<std::int64_t>::max();
  TokenId prefix_token = 0;
  int batch = 16;
  bool kl = false;
  std::string baseline;  ///< Empty for the model itself.
  std::optional<Precision> baseline_precision;
  bool json = false;
};
void eval(const EvalFlags& flags);

struct LogitsFlags {
  ModelFlags model;
  std::string tokens_file;
  std::string output;
  std::string save_state;
};
void logits(const LogitsFlags& flags);

struct ConvertFlags {
  ModelFlags model;
  std::string output;
  std::string format;  ///< "godwit", "st" or "gguf"; empty to go by the output's extension.

  [[nodiscard]] std::string chosen_format() const;
};
void convert(const ConvertFlags& flags);

struct TokenizeFlags {
  ModelFlags model;
  bool decode = false;
};
void tokenize(const TokenizeFlags& flags);

struct InspectFlags {
  ModelFlags model;
  std::string prompt;
  std::vector<std::string> dumps{"PostFfn:x"};
  std::string output;
};
void inspect(const InspectFlags& flags);

void devices();
void models();
void pull(const std::string& name);
void remove(const std::string& name);

/// Parses the arguments and runs their command. Returns 0, or 2 after explaining a wrong call.
int run(int argc, const char* const* argv);

}  // namespace godwit::cli
