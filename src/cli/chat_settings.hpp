#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cli/sampling_flags.hpp"
#include "godwit/jobs/text.hpp"

namespace godwit::cli {

/// The values of --reasoning and of /set reasoning.
const std::map<std::string, Reasoning>& reasoning_levels();

/// How a chat's answers are generated: as the flags say, with the changes of /set on top.
class ChatSettings {
 public:
  /// `start` has the template, the grammar and the reasoning.
  ChatSettings(jobs::TextSettings start, SamplingFlags flags, int vocabulary);

  /// Takes "NAME VALUE", where the value "default" takes back the changes to that name. Returns the
  /// setting as describe() lists it. Throws InvalidArgument, and has then changed nothing.
  std::string set(std::string_view line);
  /// Each setting's name and value, a line for each.
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] jobs::TextSettings current() const;
  /// Moves on to the next seed. With the same one, a retry would sample the same reply.
  void count_answer() { ++answers_; }
  /// Whether the penalties count earlier replies. G1's advised ones are meant for one reply.
  [[nodiscard]] bool penalises_history() const;

 private:
  struct Change {
    std::string name;
    std::string value;
  };

  [[nodiscard]] Sampling unchanged_sampling(Reasoning reasoning) const;
  [[nodiscard]] std::vector<Change> values() const;

  jobs::TextSettings start_;
  SamplingFlags flags_;
  int vocabulary_;
  std::vector<Change> changes_;  ///< The latest last.
  std::uint64_t answers_ = 0;    ///< Since the seed was given.
};

}  // namespace godwit::cli
