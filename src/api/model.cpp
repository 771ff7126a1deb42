#include "godwit/model.hpp"

#include "api/adapters.hpp"
#include "api/draft.hpp"
#include "api/loading.hpp"
#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "base/file_source.hpp"
#include "engine/model_state.hpp"
#include "model/fingerprint.hpp"
#include "runtime/runtime.hpp"
#include "runtime/state.hpp"

namespace godwit {

namespace {

Model open(const std::string& name, const ModelOptions& options) {
  std::shared_ptr<Device> device = choose_device(options);
  const ModelSource source = open_source(name, options);
  auto tokenizer =
      choose_tokenizer(source, define_model(source.checkpoint).info, options.tokenizer);
  return assemble_model(source, load_onto(std::move(device), source.checkpoint, options),
                        std::move(tokenizer), options);
}

}  // namespace

Model assemble_model(const ModelSource& source, LoadedModel loaded,
                     std::shared_ptr<const Tokenizer> tokenizer, const ModelOptions& options) {
  const TemplateChoice chat =
      choose_template(source, loaded.definition.info, options.chat_template, options.speakers);
  if (options.notify && !loaded.definition.info.embedder)
    options.notify("Chat:   template " + chat.reason);
  std::optional<LoadedModel> draft = load_draft(source, loaded.device, options);
  return Model(std::make_shared<const Model::Parts>(
      Model::Parts{std::move(loaded), options.token_chunk_size, std::move(tokenizer),
                   fingerprint_of(source.checkpoint), source.name, chat.format, std::move(draft)}));
}

Model random_model(const ModelShape& shape, const ModelOptions& options) {
  const int threads = thread_count(options);
  ModelSource source{.checkpoint = adapt(random_checkpoint(shape, threads),
                                         {options.loras, options.state}, threads, options.notify),
                     .name = fmt::format("random-{}", shape.name)};
  open_draft(source, options);
  return assemble_model(source, load_onto(choose_device(options), source.checkpoint, options),
                        world_tokenizer(), options);
}

Model::Model(const std::string& name, const ModelOptions& options) : Model(open(name, options)) {}

Model::Model(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

const std::string& Model::name() const { return parts_->name; }

const ChatTemplate& Model::chat_template() const { return parts_->chat_template; }

const ModelInfo& Model::info() const { return parts_->model.definition.info; }

const DeviceInfo& Model::device() const { return parts_->model.device->info(); }

std::vector<std::int32_t> Model::tokenize(std::string_view text) const {
  return parts_->tokenizer->encode(text);
}

std::string Model::detokenize(std::span<const std::int32_t> tokens) const {
  for (const TokenId token : tokens) check_token(parts_->model.definition.program, token);
  return parts_->tokenizer->decode(tokens);
}

ModelState Model::load_state(const std::filesystem::path& file) const {
  return read_model_state(open_tensor_file(file_source(file)), parts_->model.definition.program,
                          parts_->fingerprint);
}

void Model::save_state(const ModelState& state, const std::filesystem::path& file,
                       const std::string& note) const {
  check_belongs(state, parts_->model.definition.program, parts_->fingerprint);
  save_model_state(file, parts_->model.definition.program, state, note);
}

ModelState Model::make_state(std::vector<float> values) const {
  check_state(parts_->model.definition.program, values);
  return ModelState(std::make_shared<const ModelState::Data>(
      ModelState::Data{std::move(values), parts_->fingerprint}));
}

struct Session::Parts {
  Parts(const LoadedModel& model, const Capacity& capacity, Fingerprint weights)
      : runtime(model, capacity), fingerprint(std::move(weights)) {}

  std::vector<float> feed(std::span<const TokenId> tokens, Outputs outputs) {
    if (tokens.empty())
      fail(ErrorCode::InvalidArgument, "there is nothing to feed. Give at least one token.");
    for (const TokenId token : tokens) check_token(runtime.program(), token);
    Input input{{{.slot = 0, .tokens = {tokens.begin(), tokens.end()}, .outputs = outputs}}};
    std::vector<float> logits;
    while (!input.exhausted()) {
      const std::vector<float> rows = runtime.infer(input).all_scores;
      logits.insert(logits.end(), rows.begin(), rows.end());
    }
    for (const float logit : logits) {
      if (!(logit < std::numeric_limits<float>::infinity())) fail_on_overflow();
    }
    return logits;
  }

  Runtime runtime;
  Fingerprint fingerprint;
};

Session::Session(const Model& model)
    : parts_(std::make_unique<Parts>(
          model.parts().model,
          capacity_for({.token_chunk_size = model.parts().chunk_size}, model.device()),
          model.parts().fingerprint)) {}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

std::vector<float> Session::feed(std::span<const std::int32_t> tokens) {
  return parts_->feed(tokens, Outputs::Last);
}

std::vector<float> Session::feed_all(std::span<const std::int32_t> tokens) {
  return parts_->feed(tokens, Outputs::Full);
}

void Session::reset() { parts_->runtime.init(0); }

ModelState Session::state() {
  State values = parts_->runtime.read(0);
  if (!all_finite(values)) fail_on_overflow();
  return ModelState(std::make_shared<const ModelState::Data>(
      ModelState::Data{std::move(values), parts_->fingerprint}));
}

void Session::set_state(const ModelState& state) {
  check_belongs(state, parts_->runtime.program(), parts_->fingerprint);
  parts_->runtime.load(0, state.values());
}

void Session::save_state(const std::filesystem::path& file) {
  godwit::save_state(file, parts_->runtime.program(), parts_->fingerprint, parts_->runtime.read(0));
}

void Session::load_state(const std::filesystem::path& file) {
  parts_->runtime.load(0, read_state(open_tensor_file(file_source(file)), parts_->runtime.program(),
                                     parts_->fingerprint));
}

}  // namespace godwit
