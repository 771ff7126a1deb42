#include <cmath>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "base/real.hpp"
#include "formats/hugging_face.hpp"
#include "model/containers.hpp"

namespace godwit {

void check_hugging_face_config(const ByteSource& config) {
  std::map<std::string, std::string> entries = read_config(config);
  const std::string& type = entries["model_type"];
  if (type != "rwkv" && type != "rwkv7") {
    fail(ErrorCode::Unsupported,
         "{} describes a model of the type {}, but of the Hugging Face layouts Godwit reads "
         "\"rwkv\" "
         "(v4) and \"rwkv7\". Use {}.",
         config.name(), quote(type),
         type.starts_with("rwkv") ? "the .pth that it was converted from" : "an RWKV model");
  }
  if (entries.contains("attn")) {
    fail(ErrorCode::Unsupported,
         "{} describes a hybrid with layers of softmax attention, which Godwit does not run. Use a "
         "plain RWKV model.",
         config.name());
  }
  if (type == "rwkv7" && entries.contains("hidden_act") && entries["hidden_act"] != "sqrelu") {
    fail(ErrorCode::Unsupported,
         "{} asks for the activation {}, but RWKV's is \"sqrelu\". Use a plain RWKV model.",
         config.name(), quote(entries["hidden_act"]));
  }
  for (const char* key : {"norm_eps", "layer_norm_epsilon"}) {
    if (entries.contains(key))
      check_norm_epsilon(config.name(), parse_real(entries[key]).value_or(NAN));
  }
}

}  // namespace godwit
