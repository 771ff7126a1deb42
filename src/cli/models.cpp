// The commands on the local model cache: models, pull and rm.

#include "api/models.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "hub/hub.hpp"

namespace godwit::cli {
namespace {

Hub hub_for(const std::string& name) {
  if (name == "demo") {
    fail(ErrorCode::InvalidArgument, "the demo model is part of the program. Use it with -m demo.");
  }
  HubConfig config = HubConfig::from_environment();
  config.notify = note;
  return Hub(std::move(config));
}

void models() {
  const std::vector<CachedModel> cached = Hub(HubConfig::from_environment()).cached();
  std::vector<std::vector<std::string>> rows{{"NAME", "SIZE", "STATUS", "ABOUT"}};
  rows.push_back({"demo", format_bytes(open_model("demo").bytes), "built in",
                  "A tiny byte-level model that needs no network"});
  for (const CachedModel& model : cached) {
    rows.push_back({model.name, format_bytes(model.bytes),
                    model.complete ? "downloaded" : "partial", model.path.string()});
  }
  for (const ShortName& model : short_names()) {
    if (std::ranges::find(cached, model.name, &CachedModel::name) != cached.end()) continue;
    rows.push_back({std::string(model.name), format_bytes(model.bytes), "on the hub",
                    fmt::format("{}{}", model.description,
                                model.name == kDefaultModel ? " (the default)" : "")});
  }
  print_table(rows);
}

void pull(const std::string& name) {
  std::filesystem::path path;
  {
    ProgressBar bar("Downloading", true);
    path = hub_for(name).pull(name, bar.callback());
  }
  print(path.string() + '\n');
}

void remove(const std::string& name) {
  const Removal removal = hub_for(name).remove(name);
  print(fmt::format("Removed {}, freeing {}.{}\n", name, format_bytes(removal.bytes_freed),
                    removal.describe_kept()));
}

}  // namespace

void add_models(Command program) {
  program.subcommand("models", "List the models that have names, and those downloaded")
      .runs(models);
  const auto add_named = [&](const char* word, const char* help,
                             void (*action)(const std::string&)) {
    Command command = program.subcommand(word, help);
    command
        .text("NAME", command.runs(action), "A name from `godwit models`, or hf:OWNER/REPO[/FILE]")
        .required();
  };
  add_named("pull", "Download a model, or its newer release", pull);
  add_named("rm", "Delete a downloaded model", remove);
}

}  // namespace godwit::cli
