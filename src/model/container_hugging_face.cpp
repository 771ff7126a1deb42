#include <cmath>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "base/real.hpp"
#include "formats/hugging_face.hpp"
#include "model/containers.hpp"
#include "model/versions.hpp"

namespace godwit {

void check_norm_epsilon(const std::string& model, double epsilon, double expected) {
  if (std::abs(epsilon / expected - 1) < 1e-4) return;  // It may have been rounded to fp32.
  fail(ErrorCode::Unsupported,
       "{} asks for a norm epsilon of {}, but Godwit computes with RWKV's {:g}. Use a plain RWKV "
       "model.",
       model, epsilon, expected);
}

void check_hugging_face_config(const ByteSource& config, Layout layout) {
  std::map<std::string, std::string> entries = read_config(config);
  const std::string& type = entries["model_type"];
  // The official names mean the same in every version.
  if (layout != Layout::Official && type != "rwkv" && type != "rwkv7") {
    fail(ErrorCode::Unsupported,
         "{} describes a model of the type {}, but of the Hugging Face layouts Godwit reads "
         "\"rwkv\" and \"rwkv7\". Use {}.",
         config.name(), quote(type),
         type.starts_with("rwkv") ? "the .pth that it was converted from" : "an RWKV model");
  }
  if (!type.starts_with("rwkv")) return;
  if (entries.contains("architecture_version") && entries["architecture_version"] != "rwkv7") {
    fail(ErrorCode::Unsupported,
         "{} describes the architecture {}, which Godwit does not run. Use a plain RWKV model.",
         config.name(), quote(entries["architecture_version"]));
  }
  if (entries.contains("attn")) {
    fail(ErrorCode::Unsupported,
         "{} describes a hybrid with layers of softmax attention, which Godwit does not run. Use a "
         "plain RWKV model.",
         config.name());
  }
  if (layout == Layout::Fla && entries.contains("hidden_act") &&
      entries["hidden_act"] != "sqrelu") {
    fail(ErrorCode::Unsupported,
         "{} asks for the activation {}, but RWKV's is \"sqrelu\". Use a plain RWKV model.",
         config.name(), quote(entries["hidden_act"]));
  }
  for (const auto& [key, expected] : {std::pair{"norm_eps", kLayerNormEpsilon},
                                      {"layer_norm_epsilon", kLayerNormEpsilon},
                                      {"group_norm_epsilon", kGroupNormEpsilon}}) {
    if (entries.contains(key))
      check_norm_epsilon(config.name(), parse_real(entries[key]).value_or(NAN), expected);
  }
}

}  // namespace godwit
