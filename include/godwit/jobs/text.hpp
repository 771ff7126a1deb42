#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "godwit/engine.hpp"
#include "godwit/export.h"
#include "godwit/grammar.hpp"
#include "godwit/jobs/conversation.hpp"
#include "godwit/jobs/inference.hpp"

namespace godwit::jobs {

/// These mean the same as the fields of Request and Chat with these names.
struct TextSettings {
  Sampling sampling;
  int max_tokens = 256;
  std::vector<std::string> stop;
  std::shared_ptr<const Constraint> constraint;
  std::optional<Grammar> grammar;  ///< In place of `constraint`; see constrain().
  std::optional<int> log_probs;
  std::optional<ChatTemplate> format;
  Reasoning reasoning = Reasoning::Off;
};

struct TextTask {
  /// A raw prompt to continue, the next turn of a conversation, or all the messages of a chat.
  std::variant<std::string, Turn, std::vector<Message>> input;
  TextSettings settings;
};

/// The handler that generates text. It occupies no thread, and the engine batches all its jobs. A
/// job's state is the initial state of its request. Its devices, if any, must include the engine's.
GODWIT_API Async generate_text(const In<TextTask>& task, const ModelAccessor<Engine>& engine,
                               const Devices& devices,
                               const std::optional<State<ModelState>>& state,
                               const OutStream<Piece>& out, const Waker& waker,
                               const CancelToken& cancel, Outcome& outcome);

using TextJobs = Inference<Engine, TextTask, Piece, std::optional<State<ModelState>>>;

template <>
struct Init<Engine> {
  /// `name` is as for Model.
  GODWIT_API static Engine init(const std::string& name, const std::string& device);
};

/// Short for Builder<Engine>::init(name, device).build(generate_text).
GODWIT_API TextJobs text_jobs(const std::string& name, const std::string& device = "auto");
/// The same with with_model().
GODWIT_API TextJobs text_jobs(Engine engine, const Limits& limits = {});

}  // namespace godwit::jobs
