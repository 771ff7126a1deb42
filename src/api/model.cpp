#include "godwit/model.hpp"

#include "api/loading.hpp"
#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "engine/generator.hpp"
#include "model/fingerprint.hpp"
#include "runtime/runtime.hpp"

namespace godwit {

struct Model::Parts {
  LoadedModel model;
  Capacity capacity;
  std::shared_ptr<const Tokenizer> tokenizer;
  std::string fingerprint;
};

Model::Model(const std::string& name, const ModelOptions& options) {
  const std::shared_ptr<Device> chosen = choose_device(options);
  const ModelSource source = open_source(name, options);
  auto tokenizer =
      choose_tokenizer(source, define_model(source.checkpoint).info, options.tokenizer);
  parts_ = std::make_shared<const Parts>(
      Parts{load_onto(chosen, source.checkpoint, options), capacity_for(options, chosen->info()),
            std::move(tokenizer), fingerprint_of(source.checkpoint)});
}

const ModelInfo& Model::info() const { return parts_->model.definition.info; }

const DeviceInfo& Model::device() const { return parts_->model.device->info(); }

std::vector<std::int32_t> Model::tokenize(std::string_view text) const {
  return parts_->tokenizer->encode(text);
}

std::string Model::detokenize(std::span<const std::int32_t> tokens) const {
  for (const TokenId token : tokens) check_token(parts_->model.definition.program, token);
  return parts_->tokenizer->decode(tokens);
}

struct Session::Parts {
  Parts(const LoadedModel& model, const Capacity& capacity, std::string weights)
      : runtime(model, capacity), fingerprint(std::move(weights)) {}

  SimpleRuntime runtime;
  std::string fingerprint;
};

Session::Session(const Model& model)
    : parts_(std::make_unique<Parts>(model.parts().model, model.parts().capacity,
                                     model.parts().fingerprint)) {}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

std::vector<float> Session::feed(std::span<const std::int32_t> tokens) {
  if (tokens.empty())
    fail(ErrorCode::InvalidArgument, "there is nothing to feed. Give at least one token.");
  for (const TokenId token : tokens) check_token(parts_->runtime.program(), token);
  Input input{{{0, {tokens.begin(), tokens.end()}}}};
  StepOutput output;
  while (!input.exhausted()) output = parts_->runtime.infer(input);
  for (const float logit : output.all_scores) {
    if (!(logit < std::numeric_limits<float>::infinity())) fail_on_overflow();
  }
  return std::move(output.all_scores);
}

void Session::reset() { parts_->runtime.init(0); }

void Session::save_state(const std::filesystem::path& file) {
  godwit::save_state(file, parts_->runtime.program(), parts_->fingerprint, parts_->runtime.read(0));
}

void Session::load_state(const std::filesystem::path& file) {
  parts_->runtime.load(0, read_state(open_tensor_file(map_file(file)), parts_->runtime.program(),
                                     parts_->fingerprint));
}

}  // namespace godwit
