#include "model/definition.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "model/builder.hpp"
#include "model/v7.hpp"

namespace godwit {
namespace {

bool any_name_contains(const Checkpoint& checkpoint, std::string_view part) {
  return std::ranges::any_of(checkpoint.tensors(), [&](const auto& tensor) {
    return tensor.first.find(part) != std::string::npos;
  });
}

[[noreturn]] void refuse_as_no_model(const Checkpoint& checkpoint) {
  const char* content = "tensors of another kind of model, or of another layout";
  if (checkpoint.tensors().empty()) content = "no tensors";
  if (any_name_contains(checkpoint, "time_state")) content = "a tuned initial state";
  if (any_name_contains(checkpoint, "lora")) content = "a LoRA adapter";
  if (any_name_contains(checkpoint, "attn.r_k")) content = "a model in the fla layout";
  fail(ErrorCode::Unsupported,
       "{} is not an RWKV checkpoint: it holds {}. Use an RWKV-7 .pth, or a web-rwkv .st.",
       checkpoint.name(), content);
}

int detect_version(const Checkpoint& checkpoint) {
  const auto has = [&](const char* name) {
    return checkpoint.has(std::string("blocks.0.att.") + name);
  };
  if (has("r_k")) return 7;
  if (!checkpoint.has("emb.weight")) refuse_as_no_model(checkpoint);
  if (has("time_maa_x") || has("time_mix_x")) return 6;
  if (has("ln_x.weight") && has("time_decay")) return 5;
  if (has("time_first")) return 4;
  refuse_as_no_model(checkpoint);
}

}  // namespace

std::int64_t Definition::parameters() const {
  std::int64_t total = 0;
  for (const WeightSpec& weight : program.weights)
    total += std::int64_t{weight.rows} * weight.columns;
  return total;
}

Definition define_model(const Checkpoint& checkpoint, const DefineOptions& options) {
  const int version = detect_version(checkpoint);
  if (version != 7) {
    fail(ErrorCode::Unsupported, "{} is an RWKV-{} model, and Godwit runs RWKV-7. Use a v7 model.",
         checkpoint.name(), version);
  }
  ModelBuilder builder(checkpoint, options);
  const ModelInfo info = measure_v7(checkpoint);
  emit_v7(info, builder);
  return std::move(builder).finish(info);
}

}  // namespace godwit
