#include "model/fingerprint.hpp"

#include "formats/own_file.hpp"

namespace godwit {
namespace {

// Saved states hold fingerprints, so changing this choice changes their format.
bool is_counted(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  if (name.starts_with("ln_out.") || has(".ln")) return true;
  return (has(".x_") || has(".time_mix_") || has(".time_maa_")) && !name.ends_with("_w1") &&
         !name.ends_with("_w2");
}

}  // namespace

std::string fingerprint_of(const Checkpoint& checkpoint) {
  std::vector<Half> halves;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    if (!is_counted(name)) continue;
    for (const float value : tensor.open().to_floats()) halves.push_back(to_half(value));
  }
  return digest_of(std::as_bytes(std::span(halves)));
}

}  // namespace godwit
