#include "server/ai00/sampler.hpp"

#include <algorithm>
#include <cmath>

namespace godwit::server::ai00 {
namespace {

enum class Kind { Nucleus, Typical, Mirostat };

constexpr float kLeastPositive = std::numeric_limits<float>::min();

Penalties read_penalties(const Field& sampler) {
  return {.presence = sampler["presence_penalty"].number_or(0.3F),
          .frequency = sampler["frequency_penalty"].number_or(0.3F),
          .decay = sampler["penalty_decay"].number_or(0.99654026F, 0, 1)};
}

Sampling read_truncation(const Field& fields, Kind kind) {
  Sampling sampling{.temperature = fields["temperature"].number_or(1, 0),
                    .top_k = fields["top_k"].integer_or(128, 1),
                    .temperature_last = true};
  if (sampling.temperature == 0 && kind == Kind::Typical) {
    sampling.temperature = 1;  // ai00 takes the most typical token, not the likeliest.
    sampling.top_k = 1;
  }
  if (kind == Kind::Nucleus) {
    sampling.top_p = std::clamp(fields["top_p"].number_or(0.5F, 0), kLeastPositive, 1.0F);
  } else {
    // At typical_p = 1, top_k would rank by probability instead of typicality.
    sampling.typical_p =
        std::clamp(fields["tau"].number_or(0.5F, 0), kLeastPositive, std::nextafter(1.0F, 0.0F));
  }
  return sampling;
}

}  // namespace

Sampling read_sampling(const Field& body, int vocabulary) {
  const Field sampler = body.either("sampler", "sampler_override");
  const Kind kind =
      sampler ? static_cast<Kind>(sampler["type"].one_of({"Nucleus", "Typical", "Mirostat"}))
              : Kind::Nucleus;
  Sampling sampling;
  if (kind == Kind::Mirostat) {
    sampling.mirostat = {sampler["tau"].number_or(3, 0),
                         sampler.either("rate", "learning_rate").number_or(0.1F, 0)};
  } else {
    sampling = read_truncation(sampler ? sampler : body, kind);
    sampling.penalties = read_penalties(sampler);
  }
  sampling.bias = body.either("bias", "logit_bias").token_numbers(vocabulary, Field::kMostFloat);
  return sampling;
}

}  // namespace godwit::server::ai00
