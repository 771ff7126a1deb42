#include "server/core/model_catalog.hpp"

#include <algorithm>
#include <set>

#include <spdlog/spdlog.h>

#include "api/models.hpp"
#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "hub/hub.hpp"
#include "hub/layout.hpp"
#include "server/core/model_files.hpp"

namespace godwit::server {
namespace {

/// The id is the one that the model will most likely have.
Offer unread_offer(const ModelSettings& settings) {
  const std::filesystem::path path(settings.name);
  std::string id = settings.id;
  if (id.empty()) id = is_hub_name(settings.name) ? settings.name : path.stem().string();
  return std::make_shared<OfferedModel>(OfferedModel{id, settings});
}

/// Reads only the index of its file, and downloads nothing.
Offer read_offer(ModelSettings settings) {
  if (needs_download(settings.name))
    fail(ErrorCode::NotFound, "{} has not been downloaded.", settings.name);
  const ModelSource source = open_model(settings.name);
  // A saved model has its quantisation in it already.
  if (is_saved_model(settings.name)) settings.options.quantisation = {};
  std::string id = settings.id.empty() ? source.name : settings.id;
  const ModelInfo info = define_model(source.checkpoint).info;
  ChatTemplate format =
      choose_template(source, info, settings.options.chat_template, settings.options.speakers)
          .format;
  return std::make_shared<OfferedModel>(
      OfferedModel{std::move(id), std::move(settings), info, source.bytes, std::move(format)});
}

/// A file that cannot be read now fails only the requests for it.
Offer configured_offer(const ModelSettings& settings) try {
  std::error_code ignored;
  const bool is_pipe = std::filesystem::is_other(settings.name, ignored);
  return settings.make || settings.name.empty() || is_pipe ? unread_offer(settings)
                                                           : read_offer(settings);
} catch (const Error&) {
  return unread_offer(settings);
}

bool has_name(const OfferedModel& model, std::string_view name) {
  return name == model.settings.name || std::ranges::count(model.settings.aliases, name) > 0;
}

// Were an embedder that is still being downloaded passed over, the chat model's vectors would be
// mixed with its own.
bool offers_embedder(const Offer& offer) {
  if (offer->info) return offer->info->embedder;
  const ModelSettings& settings = offer->settings;
  return settings.is_embedder || !settings.options.reranker.empty() ||
         lower_case(std::filesystem::path(settings.name).filename().string()).find("-emb-") !=
             std::string::npos;
}

bool offers_reranker(const Offer& offer) {
  return !offer->settings.options.reranker.empty() ||
         (offer->info && offer->info->reranker_layers > 0);
}

}  // namespace

bool names_embedder(const ModelSettings& settings) {
  return offers_embedder(configured_offer(settings));
}

bool needs_download(const std::string& name) {
  return is_hub_name(name) && !Hub(HubConfig::from_environment()).find(name);
}

bool needs_download(const ModelSettings& settings) {
  return needs_download(settings.name) || needs_download(settings.options.draft) ||
         needs_download(settings.options.reranker);
}

ModelCatalog::ModelCatalog(const Settings& settings) : settings_(settings) {
  ModelSettings first = settings.model;
  if (!settings.models_folder.empty()) {
    std::error_code error;
    std::ignore = std::filesystem::directory_iterator(settings.models_folder, error);
    if (error) {
      fail(ErrorCode::NotFound, "cannot list the folder of models {}: {}.",
           settings.models_folder.string(), error.message());
    }
    in_folder_ = scan_folder();
    if (first.name.empty() && !first.make) {
      if (in_folder_.empty()) {
        fail(ErrorCode::NotFound,
             "the folder {} holds no model. Put one there, or name one with -m.",
             settings.models_folder.string());
      }
      const OfferedModel& found = *in_folder_.front();
      first.name = found.settings.name;
      if (first.id.empty()) first.id = found.id;
      first.aliases.push_back(found.settings.aliases.front());
    }
  }
  const bool is_alone = settings.further_models.empty() && settings.models_folder.empty();
  default_ = is_alone ? unread_offer(first) : configured_offer(first);

  std::map<std::string, std::string> names{{default_->id, first.name}};
  for (const ModelSettings& model : settings.further_models) {
    const Offer& offer = configured_.emplace_back(configured_offer(model));
    if (const auto [other, is_new] = names.emplace(offer->id, model.name); !is_new) {
      fail(ErrorCode::InvalidArgument,
           "the models {} and {} would both be called {}. Rename one, or give it an id in "
           "Config.toml.",
           other->second, model.name, quote(offer->id));
    }
  }
}

std::vector<Offer> ModelCatalog::scan_folder() {
  namespace fs = std::filesystem;
  std::error_code error;
  std::map<fs::path, FolderEntry> entries;
  for (const fs::directory_entry& file : fs::directory_iterator(settings_.models_folder, error)) {
    std::error_code ignored;
    const std::string name = file.path().filename().string();
    const bool is_file = file.is_regular_file(ignored);
    if (name.starts_with('.') || !(is_file ? is_checkpoint(name) : file.is_directory(ignored)))
      continue;
    FolderEntry& entry = entries[file.path()] = {file.last_write_time(ignored),
                                                 is_file ? file.file_size(ignored) : 0};
    const auto known = folder_entries_.find(file.path());
    // A folder's time does not change while a file in it is being copied.
    if (known != folder_entries_.end() && known->second.written == entry.written &&
        known->second.bytes == entry.bytes && (is_file || known->second.model)) {
      entry.model = known->second.model;
      continue;
    }
    try {
      entry.model = read_offer(another_model(settings_.common, file.path().string()));
    } catch (const Error& refusal) {
      if (known == folder_entries_.end())
        spdlog::info("{} is not offered: {}", name, refusal.what());
    }
  }
  folder_entries_ = std::move(entries);

  // Stored states belong to an id, so a newcomer must not take it. At the start, the oldest has it.
  std::map<std::string, fs::path> owners;
  const auto seniority = [&](const fs::path& path, const std::string& id) {
    return std::pair(!id_owners_.contains(id) || id_owners_.at(id) != path,
                     folder_entries_.at(path).written);
  };
  for (const auto& [path, entry] : folder_entries_) {
    if (!entry.model) continue;
    const std::string& id = entry.model->id;
    fs::path& owner = owners.try_emplace(id, path).first->second;
    if (seniority(path, id) < seniority(owner, id)) owner = path;
  }
  id_owners_ = std::move(owners);

  std::vector<Offer> offers;
  for (const auto& [path, entry] : folder_entries_) {
    if (!entry.model) continue;
    OfferedModel model = *entry.model;
    if (id_owners_.at(model.id) != path) model.id = path.filename().string();
    model.settings.aliases = {path.filename().string()};
    offers.push_back(std::make_shared<OfferedModel>(std::move(model)));
  }
  return offers;
}

void ModelCatalog::refresh() {
  const std::lock_guard reading(reading_);
  std::vector<Offer> configured = configured_;
  for (Offer& offer : configured) {
    if (!offer->info) offer = configured_offer(offer->settings);
  }
  std::vector<Offer> in_folder;
  if (!settings_.models_folder.empty()) in_folder = scan_folder();
  const std::lock_guard lock(mutex_);
  configured_ = std::move(configured);
  in_folder_ = std::move(in_folder);
}

Offer ModelCatalog::add_download(const std::string& name) {
  Offer offer = read_offer(another_model(settings_.common, name));
  const std::lock_guard lock(mutex_);
  std::erase_if(downloaded_, [&](const Offer& other) { return other->settings.name == name; });
  downloaded_.push_back(offer);
  return offer;
}

void ModelCatalog::set_default(Offer model) {
  const std::lock_guard lock(mutex_);
  default_ = std::move(model);
}

Offer ModelCatalog::default_model() const {
  const std::lock_guard lock(mutex_);
  return default_;
}

std::vector<Offer> ModelCatalog::list() const {
  const std::lock_guard lock(mutex_);
  std::vector<Offer> offers{default_};
  std::set<std::string_view> ids{default_->id};
  for (const std::vector<Offer>* source : {&configured_, &in_folder_, &downloaded_}) {
    for (const Offer& offer : *source) {
      if (ids.insert(offer->id).second) offers.push_back(offer);
    }
  }
  return offers;
}

Offer ModelCatalog::find(const std::string& id) const {
  const std::vector<Offer> offers = list();
  const auto found = std::ranges::find(offers, id, &OfferedModel::id);
  return found != offers.end() ? *found : nullptr;
}

Offer ModelCatalog::catch_all() const {
  const std::vector<Offer> offers = list();
  const auto found =
      std::ranges::find_if(offers, [](const Offer& offer) { return has_name(*offer, "*"); });
  return found != offers.end() ? *found : nullptr;
}

Offer ModelCatalog::embedder(bool reranks) const {
  std::unique_lock lock(mutex_);
  std::vector<Offer> offers = configured_;
  offers.insert(offers.begin(), default_);
  lock.unlock();
  auto found = reranks ? std::ranges::find_if(offers, offers_reranker) : offers.end();
  if (found == offers.end()) found = std::ranges::find_if(offers, offers_embedder);
  return found != offers.end() ? *found : nullptr;
}

std::optional<ModelChoice> ModelCatalog::resolve(std::string_view name) const {
  const std::vector<Offer> offers = list();
  const auto named = [&](std::string_view part) -> Offer {
    if (part.empty()) return offers.front();
    auto found = std::ranges::find(offers, part, &OfferedModel::id);
    if (found == offers.end())
      found = std::ranges::find_if(offers, [&](const Offer& one) { return has_name(*one, part); });
    if (found != offers.end()) return *found;
    return part == "rwkv" ? offers.front() : nullptr;  // RWKV-Runner's clients call any model so.
  };
  if (const Offer model = named(name)) return ModelChoice{model};
  // Ollama's clients add its default tag.
  if (name.ends_with(kOllamaTag)) name.remove_suffix(kOllamaTag.size());
  if (const Offer model = named(name)) return ModelChoice{model};
  for (const std::size_t at : {name.rfind('@'), name.find('@')}) {
    if (at == std::string_view::npos) break;
    if (const Offer model = named(name.substr(0, at)))
      return ModelChoice{model, std::string(name.substr(at + 1))};
  }
  return std::nullopt;
}

}  // namespace godwit::server
