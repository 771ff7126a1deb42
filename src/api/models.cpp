#include "api/models.hpp"

#include <algorithm>
#include <set>

#include <embedded/demo_model.hpp>
#include <fmt/format.h>

#include "base/error.hpp"
#include "base/file_source.hpp"
#include "formats/hugging_face.hpp"
#include "hub/hub.hpp"
#include "hub/layout.hpp"
#include "model/containers.hpp"
#include "model/saved_model.hpp"
#include "model/vocabulary_size.hpp"

namespace godwit {
namespace {
namespace fs = std::filesystem;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

ModelSource source_of(Checkpoint checkpoint, std::span<const TensorFile> files) {
  ModelSource source{std::move(checkpoint)};
  std::set<std::string_view> types;
  std::size_t tensors = 0;
  for (const TensorFile& file : files) {
    source.bytes += file.source->size();
    tensors += file.tensors.size();
    for (const auto& [name, entry] : file.tensors) types.insert(entry.type_name());
  }
  const TensorFile& first = files.front();
  source.container = fmt::format("{}{}, {}, {} tensors of {}", name_of(first.container),
                                 files.size() > 1 ? fmt::format(" in {} shards", files.size()) : "",
                                 format_bytes(source.bytes), tensors, fmt::join(types, ", "));
  source.carried_pieces = gguf_vocabulary(first);
  source.end_token = end_token_of(first);
  source.template_evidence = {.stored = std::string(first.text(kStoredTemplateKey)),
                              .published = std::string(first.text(kPublishedTemplateKey)),
                              .names = {std::string(first.text("general.name"))}};
  if (const std::string_view text = first.text(kSavedTokenizerKey); !text.empty()) {
    source.carried_tokenizer = memory_source("the tokenizer in " + first.source->name(),
                                             Bytes::own(std::vector(text.begin(), text.end())));
  }
  return source;
}

ModelSource open_demo() {
  const TensorFile file =
      open_tensor_file(memory_source("the demo model", {embedded::demo_model()}));
  ModelSource source = source_of(read_checkpoint(file), std::span(&file, 1));
  source.name = "demo";
  source.template_evidence.stored = serialise_template(ChatTemplate::world());
  return source;
}

/// Hugging Face gives every checkpoint the same file name, so only the folder identifies the model.
bool has_hugging_face_name(const fs::path& path) {
  const std::string file = path.filename().string();
  return file.starts_with("model.safetensors") || file.starts_with("pytorch_model.");
}

/// The name of the file's folder, or in the cache, of its repository.
std::string folder_name(const fs::path& path) {
  std::error_code ignored;
  fs::path folder = fs::absolute(path, ignored).lexically_normal().parent_path();
  // In the cache, that is models--OWNER--NAME/snapshots/COMMIT.
  if (folder.parent_path().filename() == "snapshots") folder = folder.parent_path().parent_path();
  const std::string name = folder.filename().string();
  return name.starts_with("models--") ? name.substr(name.rfind("--") + 2) : name;
}

/// The Jinja template of a Hugging Face folder, or an empty string.
std::string template_in(const fs::path& folder, std::vector<fs::path>& paths) {
  if (const fs::path file = folder / "chat_template.jinja"; is_file(file))
    return std::string(file_source(paths.emplace_back(file))->read_all().text());
  const fs::path config = folder / "tokenizer_config.json";
  return is_file(config) ? read_config(*file_source(paths.emplace_back(config)))["chat_template"]
                         : "";
}

std::vector<fs::path> shards_beside(const fs::path& index) {
  std::vector<fs::path> shards;
  for (const std::string& name : read_shard_names(*file_source(index))) {
    if (!is_file(shards.emplace_back(index.parent_path() / name))) {
      fail(ErrorCode::NotFound,
           "{} lists the shard {}, which is not beside it. Download or copy all of the folder.",
           index.string(), name);
    }
  }
  return shards;
}

/// Opens a checkpoint or an index of shards.
ModelSource open_file(const fs::path& path) {
  const bool sharded = is_shard_index(path.filename().string());
  std::vector<fs::path> paths = sharded ? shards_beside(path) : std::vector{path};
  std::vector<TensorFile> files;
  files.reserve(paths.size());
  for (const fs::path& file : paths) files.push_back(open_tensor_file(file_source(file)));
  if (sharded) paths.push_back(path);

  ModelSource source = source_of(
      sharded ? read_unwrapped(path.string(), unwrap(files)) : read_checkpoint(files.front()),
      files);
  // A config.json beside a file in any other layout may belong to another model.
  const Layout layout = unwrap(files).layout;
  if (has_hugging_face_name(path) || (layout != Layout::Official && layout != Layout::WebRwkv)) {
    if (const fs::path config = path.parent_path() / kConfigFile; is_file(config))
      check_hugging_face_config(*file_source(paths.emplace_back(config)), layout);
    source.template_evidence.published = template_in(path.parent_path(), paths);
  }
  for (const std::string_view name : kTokenizerFiles) {
    const fs::path file = path.parent_path() / name;
    if (!is_file(file)) continue;
    source.nearby_tokenizers.push_back(file);
    paths.push_back(file);
  }
  source.files = std::move(paths);
  source.name = has_hugging_face_name(path) ? folder_name(path) : path.stem().string();
  std::vector<std::string>& names = source.template_evidence.names;
  names.insert(names.begin(), source.name);
  names.push_back(folder_name(path));
  return source;
}

fs::path fetch(std::string_view name, const Progress& download, const Notify& notify) {
  HubConfig config = HubConfig::from_environment();
  config.notify = notify;
  return Hub(std::move(config)).fetch(name, download);
}

ModelSource open_fetched(const fs::path& path) {
  ModelSource source = open_file(path);
  source.from_hub = true;
  return source;
}

fs::path fetch_default(const Progress& download, const Notify& notify) try {
  return fetch(kDefaultModel, download, notify);
} catch (const Error& error) {
  fail(error.code(),
       "cannot fetch the default model, {}: {}\nName a model with -m; -m demo is a tiny built-in "
       "one.",
       kDefaultModel, error.what());
}

fs::path only_checkpoint_in(const fs::path& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error))
    files.push_back(entry.path().filename().string());
  if (error) fail(ErrorCode::Io, "cannot list {}: {}", folder.string(), error.message());
  files = checkpoints_among(std::move(files));
  if (files.size() == 1) return folder / files.front();
  if (files.empty()) {
    fail(
        ErrorCode::NotFound,
        "the folder {} holds no checkpoint. Name a .pth, .st, .safetensors, .gguf or .bin file, or "
        "a Hugging Face folder.",
        folder.string());
  }
  std::ranges::sort(files);
  fail(ErrorCode::InvalidArgument, "the folder {} holds several checkpoints. Name one of: {}.",
       folder.string(), fmt::join(files, ", "));
}

}  // namespace

std::string default_or_demo(const Progress& download, const Notify& notify) try {
  fetch(kDefaultModel, download, notify);
  return std::string(kDefaultModel);
} catch (const Error& error) {
  notify(fmt::format("Cannot fetch the default model, {}: {}", kDefaultModel, error.what()));
  notify("Going on with the demo model, a tiny built-in one that writes English but knows little.");
  return "demo";
}

TemplateChoice choose_template(const ModelSource& source, const ModelInfo& model,
                               const std::optional<ChatTemplate>& given, const Speakers& speakers) {
  TemplateEvidence evidence = source.template_evidence;
  evidence.version = model.version;
  evidence.pile_vocabulary = is_pile_model(model);
  TemplateChoice choice =
      given ? TemplateChoice{*given, fmt::format("{}, as asked", template_name(*given)), true}
            : choose_chat_template(evidence);
  const ChatTemplate renamed = choice.format.with(speakers);
  if (renamed == choice.format) return choice;
  return {renamed,
          fmt::format("{}, with the speakers {}, {} and {}", choice.reason, renamed.system,
                      renamed.user, renamed.assistant),
          true};
}

fs::path locate_file(const std::string& name, const Progress& download, const Notify& notify) {
  return is_hub_name(name) ? fetch(name, download, notify) : fs::path(name);
}

ModelSource open_model(const std::string& name, const Progress& download, const Notify& notify) {
  if (name.empty()) return open_fetched(fetch_default(download, notify));
  // Names come before paths, so that they mean the same in every folder; ./NAME is the path.
  if (name == "demo") return open_demo();
  if (is_hub_name(name)) return open_fetched(fetch(name, download, notify));
  std::error_code ignored;
  if (fs::is_directory(name, ignored)) return open_file(only_checkpoint_in(name));
  if (fs::status(name, ignored).type() == fs::file_type::not_found) {
    fail(ErrorCode::NotFound,
         "{} does not exist, and is no model name. Give the path of a file or folder, "
         "hf:OWNER/REPO[/FILE], or a name that `godwit models` lists.",
         name);
  }
  return open_file(name);
}

}  // namespace godwit
