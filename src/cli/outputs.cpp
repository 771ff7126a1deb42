#include "cli/outputs.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/file_source.hpp"
#include "formats/own_file.hpp"
#include "model/saved_model.hpp"

namespace godwit::cli {
namespace {

constexpr const char* kCommandKey = "godwit.command";

const char* writer_of(Output kind) {
  switch (kind) {
    case Output::Model: return "godwit convert";
    case Output::State: return "--save-state";
    case Output::Logits: return "godwit logits";
    case Output::Buffers: break;
  }
  return "godwit inspect";
}

bool is_output(const std::filesystem::path& path, Output kind) try {
  const TensorFile file = open_tensor_file(file_source(path));
  // A saved chat is a state with a note.
  if (kind == Output::State) return own_kind(file) == "state" && file.text("godwit.note").empty();
  if (kind != Output::Model) return file.text(kCommandKey) == writer_of(kind);
  if (own_kind(file)) return own_kind(file) == "model";
  // llama.cpp's quantiser copies the metadata of an export.
  return file.metadata.contains(kSavedFingerprintKey) &&
         std::ranges::none_of(file.tensors,
                              [](const auto& tensor) { return tensor.second.blocks.has_value(); });
} catch (const Error&) {
  return false;
}

}  // namespace

void check_output(const std::filesystem::path& output,
                  const std::vector<std::filesystem::path>& inputs) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  for (const fs::path& input : inputs) {
    // The second test finds another output that is yet to be written.
    if (fs::equivalent(input, output, ignored) ||
        fs::absolute(input, ignored).lexically_normal() ==
            fs::absolute(output, ignored).lexically_normal()) {
      fail(ErrorCode::InvalidArgument, "the output would overwrite {}. Name another file.",
           input.string());
    }
  }
  if (fs::is_directory(output, ignored)) {
    fail(ErrorCode::InvalidArgument, "cannot write {}: it is a folder. Name a file.",
         output.string());
  }
  if (!fs::is_directory(output.parent_path() / ".", ignored)) {
    fail(ErrorCode::NotFound, "cannot write {}: its folder does not exist. Create that first.",
         output.string());
  }
}

void check_replaceable(const std::filesystem::path& output, Output kind) {
  std::error_code ignored;
  if (!is_regular_file(output, ignored) || is_empty(output, ignored) || is_output(output, kind))
    return;
  fail(ErrorCode::InvalidArgument,
       "{} exists, and {} did not write it. Name another file, or add --force to replace it.",
       output.string(), writer_of(kind));
}

Metadata mark_of(Output kind) { return {{kCommandKey, writer_of(kind)}}; }

void add_force_flag(Command command, bool& force) {
  command.toggle("--force", force, "Replace an output file that this command did not write");
}

}  // namespace godwit::cli
