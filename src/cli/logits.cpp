#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/model_flags.hpp"
#include "cli/outputs.hpp"
#include "cli/token_list.hpp"
#include "model/fingerprint.hpp"
#include "runtime/runtime.hpp"

namespace godwit::cli {
namespace {

struct LogitsFlags {
  ModelFlags model;
  std::string tokens_file;
  std::string output;
  std::string save_state;
  bool force = false;
};

void logits(const LogitsFlags& flags) {
  std::shared_ptr<Device> device = choose_device(flags.model);
  const ModelSource source = open_source(flags.model);
  std::vector<std::filesystem::path> inputs = source.files;
  inputs.emplace_back(flags.tokens_file);
  check_output(flags.output, inputs);
  inputs.emplace_back(flags.output);
  if (!flags.save_state.empty()) check_output(flags.save_state, inputs);
  if (!flags.force) {
    check_replaceable(flags.output, Output::Logits);
    check_replaceable(flags.save_state, Output::State);
  }
  const ModelInfo info = define_model(source.checkpoint).info;
  if (!flags.model.tokenizer.empty()) choose_tokenizer(source, info, flags.model.tokenizer);
  const std::vector<TokenId> tokens =
      read_token_list(*open_input(flags.tokens_file), info.vocabulary);
  if (tokens.empty()) {
    fail(ErrorCode::InvalidArgument, "{} lists no tokens. Give at least one.", flags.tokens_file);
  }

  const LoadedModel model = load(source.checkpoint, std::move(device), flags.model);
  Runtime runtime(model, capacity_for(flags.model, model.device->info()));
  Input input{{{0, {tokens.begin(), tokens.end()}, Outputs::Full}}};
  std::vector<float> rows;
  rows.reserve(tokens.size() * info.vocabulary);
  while (!input.exhausted()) {
    const StepOutput output = runtime.infer(input);
    rows.insert(rows.end(), output.all_scores.begin(), output.all_scores.end());
  }
  if (!std::ranges::all_of(rows, [](float value) { return std::isfinite(value); }))
    fail_on_overflow();

  const State state = runtime.read(0);
  if (!flags.save_state.empty()) {
    save_state(flags.save_state, runtime.program(), fingerprint_of(source.checkpoint), state);
  }
  std::vector<NamedTensor> tensors = state_tensors(runtime.program(), state);
  tensors.push_back(
      {"logits", TensorView::contiguous(DType::F32, {std::ssize(tokens), info.vocabulary},
                                        Bytes::own(std::move(rows)))});
  write_safetensors(flags.output, tensors, mark_of(Output::Logits));
}

}  // namespace

void add_logits(Command program) {
  Command command =
      program.subcommand("logits", "Write the logits after each token, and the final state");
  LogitsFlags& flags = command.runs(logits);
  command.name("--tokens", flags.tokens_file, "A JSON array of token ids; - is standard input")
      .required();
  command.name("-o,--output", flags.output, "The safetensors file to write").required();
  add_save_state(command, flags.save_state);
  add_force_flag(command, flags.force);
  add_model_flags(command, flags.model);
}

}  // namespace godwit::cli
