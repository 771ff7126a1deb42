#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "api/model_parts.hpp"
#include "engine/model_state.hpp"
#include "formats/archives.hpp"
#include "formats/gguf.hpp"
#include "formats/hugging_face.hpp"
#include "formats/own_file.hpp"
#include "formats/rwkv_cpp.hpp"
#include "fuzz/browser_zip.hpp"
#include "fuzz/json_mutator.hpp"
#include "fuzz/targets.hpp"
#include "fuzz/tiny_model.hpp"
#include "model/containers.hpp"
#include "model/encoder.hpp"
#include "model/fingerprint.hpp"
#include "model/lora.hpp"
#include "model/saved_model.hpp"
#include "runtime/runtime.hpp"
#include "server/ai00/state_cbor.hpp"
#include "support/sources.hpp"

namespace godwit::fuzz {
namespace {

/// Whether no earlier model had weights of these sizes and encodings.
bool has_new_layout(const Definition& definition) {
  static std::set<std::string> seen;
  std::vector<int> layout{definition.info.head_size};
  for (const WeightSpec& weight : definition.program.weights)
    layout.insert(layout.end(), {weight.rows, weight.columns, static_cast<int>(weight.encoding)});
  return seen.insert(digest_of(std::as_bytes(std::span(layout)))).second;
}

void use_model(const Checkpoint& checkpoint) {
  const Definition definition = define_model(checkpoint);
  fingerprint_of(checkpoint);
  carried_state(checkpoint, definition.program);
  WeightEncoder encoder(checkpoint, 1);
  for (std::size_t i = 0; i < definition.sources.size(); ++i)
    encoder.encode(definition.sources[i], definition.program.weights[i], [](int, auto) {});

  // Running is slow, and other values in the same layout take the same paths.
  if (!has_new_layout(definition)) return;
  Runtime runtime(load_model(checkpoint, tiny_model().parts().model.device, {}), {});
  for (Input input{{{0, {0, definition.info.vocabulary - 1}}}}; !input.exhausted();)
    runtime.infer(input);
}

bool any_name_has(const TensorFile& file, std::string_view part) {
  return std::ranges::any_of(file.tensors, [&](const auto& tensor) {
    return tensor.first.find(part) != std::string::npos;
  });
}

/// As a state, a LoRA or a model, whichever it looks like. A few tensors are only read.
void use_file(const TensorFile& file) {
  constexpr std::size_t kFewestOfModel = 14;
  const Model::Parts& base = tiny_model().parts();
  if (own_kind(file) == "state" ||
      (any_name_has(file, "_state") && !any_name_has(file, "weight"))) {
    read_model_state(file, base.model.definition.program, base.fingerprint);
  } else if (any_name_has(file, ".lora") && !any_name_has(file, "_lora.lora.")) {
    static const Checkpoint checkpoint = tiny_checkpoint(reference::Version::V52, 1);
    use_model(apply_lora(checkpoint, {file}, LoraBlend().add("", 0.5F)));
  } else if (file.tensors.size() >= kFewestOfModel || own_kind(file)) {
    use_model(read_checkpoint(file));
  } else {
    const Checkpoint checkpoint = file.container == Container::Gguf
                                      ? read_unwrapped("sample", {{file}})
                                      : read_checkpoint(file);
    for (const auto& [name, tensor] : checkpoint.tensors()) std::ignore = tensor.open().to_floats();
  }
}

/// A mutation that changes the length of a safetensors header leaves the length before it wrong.
TensorFile open_with_mended_length(std::string_view input) {
  try {
    return open_tensor_file(test::source_of(input));
  } catch (const Error&) {
    const std::string_view rest = input.substr(std::min<std::size_t>(input.size(), 8));
    const std::size_t length = rest.find_first_not_of(' ', end_of_object(rest));
    const std::string prefix = test::little_endian(length, 8);
    if (length == 0 || input.starts_with(prefix)) throw;
    return open_tensor_file(test::source_of(prefix + std::string(rest)));
  }
}

/// As docs/formats.md defines the digests and the checksum. Anyone can forge them.
void seal(TensorFile& file) {
  std::string digests;
  std::string tensors;
  for (const auto& [name, entry] : file.tensors) {
    digests += digest_of(file.view(name).bytes.span);
    tensors +=
        fmt::format("{1}{0}{2}{0}{3}{0}", '\0', name, name_of(entry.dtype), to_string(entry.shape));
  }
  file.metadata["godwit.digests"] = digests;
  file.metadata.erase("godwit.checksum");
  std::string text;
  for (const auto& [key, value] : file.metadata)
    text += fmt::format("{1}{0}{2}{0}", '\0', key, value);
  text += tensors;
  file.metadata["godwit.checksum"] = digest_of(std::as_bytes(std::span(text)));
}

}  // namespace

void fuzz_pickle(std::string_view input) {
  if (!input.starts_with("PK")) {
    // The numbered storages are those of tests/formats/data/weights.pth.
    const auto values = [](std::size_t bytes) { return std::string(bytes, '='); };
    return use_file(open_tensor_file(test::source_of(test::zip_of({{"data.pkl", std::string(input)},
                                                                   {"data/0", values(12)},
                                                                   {"data/1", values(10)},
                                                                   {"data/2", values(16)},
                                                                   {"data/3", values(12)},
                                                                   {"data/w", values(256)}}))));
  }
  const auto source = test::source_of(input);
  refusal_of({.run = [](std::string_view zip) { read_as_browser(*test::source_of(zip)); }}, input);
  use_file(open_tensor_file(source));
}

void fuzz_safetensors(std::string_view input) {
  if (!input.starts_with("{\"")) return use_file(open_with_mended_length(input));
  if (input.find("peft_type") != std::string_view::npos) {
    read_peft_config(*test::source_of(input));
    return;
  }
  if (input.find("weight_map") == std::string_view::npos)
    return check_hugging_face_config(*test::source_of(input), Layout::Fla);
  for (const std::filesystem::path name : read_shard_names(*test::source_of(input)))
    expect_that(name == name.filename() && name != "..", "a shard lies in another folder");
}

void fuzz_gguf(std::string_view input) {
  const TensorFile file = read_gguf(test::source_of(input));
  if (std::vector<std::string> pieces = gguf_vocabulary(file); !pieces.empty())
    piece_tokenizer("sample", std::move(pieces));
  use_file(file);
}

void fuzz_rwkv_cpp(std::string_view input) { use_file(read_rwkv_cpp(test::source_of(input))); }

void fuzz_saved(std::string_view input) {
  if (const auto state = server::ai00::parse_cbor_state(input)) {
    server::ai00::import_state(tiny_model(), *state);
    return;
  }
  TensorFile file = open_with_mended_length(input);
  // Inputs of odd length keep their seals, so that the checks of those are fuzzed too.
  if (input.size() % 2 == 0) seal(file);
  if (file.metadata.contains(kSavedTokenizerKey))
    load_tokenizer(*test::source_of(file.text(kSavedTokenizerKey)));
  use_file(file);
}

}  // namespace godwit::fuzz
