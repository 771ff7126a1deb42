#include <algorithm>
#include <atomic>
#include <cstdlib>

#include <spdlog/spdlog.h>

#include "base/desktop.hpp"
#include "base/error.hpp"
#include "base/input_watch.hpp"
#include "base/system.hpp"
#include "base/user_folders.hpp"
#include "cli/commands.hpp"
#include "cli/limit_flags.hpp"
#include "cli/served_model_flags.hpp"
#include "server/ai00/config.hpp"
#include "server/core/caller.hpp"
#include "server/core/log.hpp"
#include "server/http/network.hpp"
#include "server/server.hpp"

namespace godwit::cli {
namespace {

struct ServeFlags {
  std::filesystem::path config;
  server::Settings settings;
  ServedModelFlags models;
  bool until_eof = false;
  bool opens_page = false;
};

/// Reads the file, and then the flags again, so that those which were given override it.
void apply_config(Command command, ServeFlags& flags, std::vector<std::string>& warnings) {
  flags.settings = server::ai00::read_config(
      flags.config, [&](const std::string& text) { warnings.push_back(text); });
  // A flag replaces the file's whole list.
  if (command.given("--api-key")) flags.settings.listen.api_keys.clear();
  if (command.given("--allow-origin")) flags.settings.listen.allowed.origins.clear();
  if (command.given("--allow-host")) flags.settings.listen.allowed.hosts.clear();
  flags.models.names.clear();
  flags.models.states.clear();
  flags.models.model.state.clear();
  command.read_again();
  server::start_log(flags.settings.log);
}

void take_key_from_environment(server::ListenSettings& listen) {
  constexpr const char* kVariable = "GODWIT_API_KEY";
  const std::optional<std::string> key = environment(kVariable);
  if (key ? server::is_blank_key(*key) : is_empty_in_environment(kVariable)) {
    throw UsageError(fmt::format(
        "{} is set, but empty. Give it a key, or unset it to serve without one.", kVariable));
  }
  if (key) listen.api_keys = {*key};
}

server::Settings settings_of(Command command, ServeFlags& flags) {
  const bool finds_config = flags.config.empty() && flags.models.names.empty() &&
                            flags.models.shape.empty() && flags.settings.models_folder.empty() &&
                            std::filesystem::exists(server::ai00::kDefaultConfigFile);
  if (finds_config) flags.config = server::ai00::kDefaultConfigFile;
  std::vector<std::string> warnings;
  if (!flags.config.empty()) apply_config(command, flags, warnings);
  if (finds_config) spdlog::info("Reading {}", flags.config.string());
  for (const std::string& text : warnings) spdlog::warn(text);

  server::Settings settings = flags.settings;
  settings.listen.tls |= command.given("--tls-certificate");
  if (!command.given("--api-key")) take_key_from_environment(settings.listen);
  if (const auto folder = user_data_folder(); folder && settings.data_folder.empty())
    settings.data_folder = *folder / "godwit";
  settings.flag_given = [command](const char* flag) { return command.given(flag); };
  apply_served_model_flags(command, flags.models, settings);
  if (flags.opens_page && flags.config.empty()) {
    // The user picks a model on the page, so nothing is downloaded unasked.
    settings.admin.force_pass = true;
    if (settings.model.name.empty() && flags.models.shape.empty() && settings.models_folder.empty())
      settings.model.name = "demo";
  }
  return settings;
}

void open_page(std::string url) {
  // A browser cannot go to the address that stands for every address.
  for (const auto& [any, loopback] :
       {std::pair{"//0.0.0.0:", "//127.0.0.1:"}, {"//[::]:", "//[::1]:"}}) {
    if (const std::size_t at = url.find(any); at != std::string::npos)
      url.replace(at, std::string_view(any).size(), loopback);
  }
  if (!open_in_browser(url)) spdlog::warn("No browser could be started. Open {} in one.", url);
}

void run_server(Command command, ServeFlags& flags) {
  server::Settings settings = settings_of(command, flags);
  http::StopSignal stop;
  if (flags.until_eof) terminate_at_end_of_input();
  std::atomic<bool> failed = false;
  // A configuration file can open the admin routes, through which another model could come.
  const bool has_others =
      !flags.config.empty() || !settings.further_models.empty() || !settings.models_folder.empty();
  const auto loaded = [&](const std::exception_ptr& failure) {
    if (!failure || has_others) return;
    failed = true;
    stop.raise();
  };
  server::Server server(std::move(settings), loaded);
  if (flags.opens_page) open_page(server.url());
  stop.wait();
  if (failed) fail(ErrorCode::NotFound, "there is no model to serve.");
  spdlog::info("Finishing the running requests. A second signal stops at once.");
  if (const int unfinished = server.drain(); unfinished > 0) {
    spdlog::error("The drain timeout has passed, so the requests that were left are cut off: {}.",
                  unfinished);
    fail(ErrorCode::Busy, "not every request was answered. Allow more with --drain-timeout.");
  }
}

void serve(Command command, ServeFlags& flags) {
  server::start_log(flags.settings.log);
  try {
    run_server(command, flags);
  } catch (const UsageError&) {
    throw;
  } catch (const std::exception& error) {
    if (!flags.settings.log.json) throw;
    spdlog::error("{}", error.what());  // The last line is JSON too.
    std::exit(1);
  }
}

void add_origin_flags(Command command, http::OriginRules& allowed) {
  const auto append_to = [](std::vector<std::string>& values, auto parse, const char* expected) {
    return [&values, parse, expected](const std::string& text) {
      const std::optional<std::string> value = parse(text);
      if (!value) refuse(expected, text);
      values.push_back(*value);
    };
  };
  command
      .option("--allow-origin", "ORIGIN",
              append_to(allowed.origins, http::parse_origin, http::kOriginForm),
              "Web pages of this origin, or * for any, may call without a key. Repeatable")
      .repeatable();
  command
      .option("--allow-host", "NAME", append_to(allowed.hosts, http::parse_host, http::kHostForm),
              "On loopback, answer to this name too, or * for any. Repeatable")
      .repeatable();
}

void add_log_flags(Command command, server::LogSettings& log) {
  command
      .choice(
          "--log-level", {"debug", "info", "warn", "error", "off"},
          [&log](const std::string& text) { log.level = text; }, "The lowest level that is logged")
      .shows_default("info");
  command
      .choice(
          "--log-format", {"text", "json"},
          [&log](const std::string& text) { log.json = text == "json"; }, "Of each line of the log")
      .shows_default("text");
}

void add_listen_flags(Command command, server::Settings& settings) {
  server::ListenSettings& listen = settings.listen;
  command.name("-i,--ip", listen.ip, "The address to listen on; 0.0.0.0 or :: is every one");
  command.number("-p,--port", listen.port, "0 takes a free one", 0, 65535);
  const auto add_key = [&listen](const std::string& text) {
    if (server::is_blank_key(text)) refuse("at least one character", text);
    listen.api_keys.push_back(text);
  };
  command
      .option("--api-key", "KEY", add_key,
              "Inference needs this key; by default, GODWIT_API_KEY. Repeatable")
      .repeatable();
  Flag certificate =
      command.name("--tls-certificate", listen.certificate, "Serve HTTPS with this PEM chain");
  Flag key = command.name("--tls-key", listen.private_key, "Its private key, as PEM");
  certificate.shows_default("").needs(key);
  key.shows_default("").needs(certificate);
}

}  // namespace

void add_serve(Command program) {
  Command command =
      program.subcommand("serve", "Serve the APIs of OpenAI, Anthropic, Ollama and ai00");
  const auto flags = std::make_shared<ServeFlags>();
  command.runs([command, flags] { serve(command, *flags); });
  command.name("-c,--config", flags->config, "An ai00 Config.toml; flags override it");
  add_listen_flags(command, flags->settings);
  add_origin_flags(command, flags->settings.listen.allowed);
  add_log_flags(command, flags->settings.log);
  add_served_model_flags(command, flags->models);
  server::Settings& settings = flags->settings;
  command.name("--models-dir", settings.models_folder, "Offer every model in this folder too");
  command.number("--max-loaded", settings.max_loaded,
                 "Models in memory at once; by default, 3 or all that are named", 1);
  command.name("--data-dir", settings.data_folder,
               "The folder for stored states; by default, godwit in the user's data folder");
  command.toggle("--keep-responses", settings.keep_responses,
                 "Keep stored responses there too, so that they outlast the server");
  command.toggle(
      "--open", flags->opens_page,
      "Open the page in a browser, and let this machine's users manage the models there");
  command.toggle("--until-eof", flags->until_eof,
                 "Stop when standard input ends, as a pipe does with the process that holds it");
  add_limit_flags(command, flags->settings.limits, LimitsFor::Server);
}

}  // namespace godwit::cli
