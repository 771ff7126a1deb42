#include "api/draft.hpp"

#include "api/loading.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "model/fit.hpp"
#include "model/memory_budget.hpp"

namespace godwit {
namespace {

void check_vocabulary(const ModelSource& source, const ModelSource& draft,
                      const ModelOptions& options) {
  constexpr const char* kRemedy = "Use a draft with the model's vocabulary, or none.";
  const ModelInfo ours = define_model(source.checkpoint).info;
  const ModelInfo theirs = define_model(draft.checkpoint).info;
  if (ours.embedder || theirs.embedder) {
    fail(ErrorCode::InvalidArgument, "{} is an embedder, which generates nothing. Use no draft.",
         ours.embedder ? source.name : draft.name);
  }
  if (ours.vocabulary != theirs.vocabulary) {
    fail(ErrorCode::InvalidArgument,
         "the draft {} has a vocabulary of {} tokens, but {} has {}. {}", draft.name,
         theirs.vocabulary, source.name, ours.vocabulary, kRemedy);
  }
  if (!options.tokenizer.empty()) return;  // The user has vouched for it.
  const auto tokenizer = choose_tokenizer(source, ours);
  const auto draft_tokenizer = choose_tokenizer(draft, theirs);
  for (TokenId token = 0; token < ours.vocabulary; ++token) {
    // Containers differ in how they spell the end of text and the unused ids.
    const std::string_view piece = tokenizer->piece(token), other = draft_tokenizer->piece(token);
    if (piece == other || piece.empty() || other.empty()) continue;
    fail(ErrorCode::InvalidArgument,
         "the draft {} has another vocabulary than {}: its token {} is {}, not {}. {}", draft.name,
         source.name, token, quote(other), quote(piece), kRemedy);
  }
}

}  // namespace

void open_draft(ModelSource& source, const ModelOptions& options) {
  if (options.draft.empty()) return;
  const ModelSource draft = open_model(options.draft, options.download_progress, options.notify);
  check_vocabulary(source, draft, options);
  source.draft = draft.checkpoint;
  source.files.insert(source.files.end(), draft.files.begin(), draft.files.end());
}

std::optional<LoadedModel> load_draft(const ModelSource& source, std::shared_ptr<Device> device,
                                      const ModelOptions& options) {
  if (!source.draft) return std::nullopt;
  const Capacity capacity = capacity_for(options, device->info());
  const Definition definition = define_model(*source.draft, {options.precision});
  // The loader's own refusal would suggest flags that apply only to the large model.
  const std::uint64_t need = memory_need(definition.program, capacity, *device).total();
  std::ignore = MemoryBudget::Claim(*device, need);
  if (const std::uint64_t free = device->available_memory(); need > free) {
    fail(ErrorCode::OutOfMemory,
         "the draft {} does not fit on {} beside {}: it needs {}, and {} is free. Use a smaller "
         "draft or none, or quantise the model.",
         source.draft->name(), device->info().id, source.name, format_bytes(need),
         format_bytes(free));
  }
  LoadedModel draft = load_model(*source.draft, std::move(device),
                                 {.precision = options.precision,
                                  .capacity = capacity,
                                  .threads = thread_count(options),
                                  .progress = options.load_progress});
  if (options.notify) options.notify("Draft:  " + source.draft->name());
  return draft;
}

}  // namespace godwit
