#include "engine/model_state.hpp"

#include <atomic>
#include <sstream>

#include <fmt/format.h>

#include "base/error.hpp"
#include "formats/own_file.hpp"
#include "formats/placement.hpp"
#include "runtime/state.hpp"
#include "text/utf8_stream.hpp"

namespace godwit {
namespace {

constexpr const char* kLogitsTensor = "logits";
constexpr const char* kTokensKey = "godwit.tokens";
constexpr const char* kOriginKey = "godwit.origin";
constexpr const char* kNoteKey = "godwit.note";

Tokens read_tokens(const TensorFile& file, int vocabulary) {
  std::istringstream text{std::string(file.text(kTokensKey))};
  Tokens tokens;
  for (TokenId token = 0; text >> token && token >= 0 && token < vocabulary;)
    tokens.push_back(token);
  if (!text.eof() || !text.fail())
    fail_damaged(*file.source, "its {} is no list of this model's tokens", kTokensKey);
  return tokens;
}

KeptLogits read_logits(const TensorFile& file, int vocabulary) {
  if (!file.tensors.contains(kLogitsTensor)) return nullptr;
  const TensorView view = OwnFile(file, kStateFormat).view(kLogitsTensor);
  if (view.shape != Shape{vocabulary}) {
    fail(ErrorCode::InvalidArgument,
         "{} is a state of another model: its logits have the shape {}, but this model has {} "
         "tokens. Use it with the model that it was made with.",
         file.source->name(), to_string(view.shape), vocabulary);
  }
  return std::make_shared<const std::vector<float>>(view.to_floats());
}

}  // namespace

std::span<const float> ModelState::values() const { return data_->values; }

std::span<const std::int32_t> ModelState::tokens() const { return data_->tokens; }

const std::string& ModelState::note() const { return data_->note; }

std::uint64_t ModelState::Data::unique_id() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

std::string origin_of(const State& initial) { return digest_of(std::as_bytes(std::span(initial))); }

void check_belongs(const ModelState& state, const Program& program,
                   const Fingerprint& fingerprint) {
  const std::optional<std::string> difference =
      std::ssize(state.values()) == program.state_size()
          ? state.data().weights.difference_from(fingerprint)
          : fmt::format("it has {} values, and this model's states {}", state.values().size(),
                        program.state_size());
  if (!difference) return;
  fail(ErrorCode::InvalidArgument,
       "the state belongs to another model: {}. Use it with the model that it was made with.",
       *difference);
}

ModelState read_model_state(const TensorFile& file, const Program& program,
                            const Fingerprint& fingerprint) {
  ModelState::Data data{read_state(file, program, fingerprint), fingerprint};
  if (own_kind(file)) {
    data.logits = read_logits(file, program.vocabulary_size());
    data.tokens = read_tokens(file, program.vocabulary_size());
    data.origin = file.text(kOriginKey);
    data.note = file.text(kNoteKey);
  }
  return ModelState(std::make_shared<const ModelState::Data>(std::move(data)));
}

void save_model_state(const std::filesystem::path& path, const Program& program,
                      const ModelState& state, const std::string& note) {
  if (Utf8Stream().push(note) != note) {
    fail(ErrorCode::InvalidArgument, "cannot save {}: its note is not valid UTF-8", path.string());
  }
  const ModelState::Data& data = state.data();
  StateExtras extras;
  if (data.logits) {
    extras.tensors.push_back(
        {kLogitsTensor, TensorView::contiguous(DType::F32, {std::ssize(*data.logits)},
                                               Bytes::own(std::vector(*data.logits)))});
  }
  if (!data.tokens.empty()) {
    extras.metadata[kTokensKey] = fmt::to_string(fmt::join(data.tokens, " "));
    extras.metadata[kOriginKey] = data.origin;
  }
  if (!note.empty()) extras.metadata[kNoteKey] = note;
  save_state(path, program, data.weights, data.values, std::move(extras));
}

}  // namespace godwit
