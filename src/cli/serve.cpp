#include <algorithm>
#include <atomic>
#include <cstdlib>

#include <spdlog/spdlog.h>

#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "base/input_watch.hpp"
#include "base/system.hpp"
#include "cli/commands.hpp"
#include "cli/limit_flags.hpp"
#include "cli/model_flags.hpp"
#include "model/random_checkpoint.hpp"
#include "server/ai00/config.hpp"
#include "server/core/caller.hpp"
#include "server/core/log.hpp"
#include "server/core/model_files.hpp"
#include "server/http/network.hpp"
#include "server/server.hpp"

namespace godwit::cli {
namespace {

struct ServeFlags {
  std::filesystem::path config;
  server::Settings settings;
  ModelFlags model;
  std::string shape;  ///< The shape of random weights to serve in place of a model.
  bool until_eof = false;
  server::LogSettings log;
};

/// Reads the file, and then the flags again, so that those which were given override it.
void apply_config(Command command, ServeFlags& flags) {
  flags.settings =
      server::ai00::read_config(flags.config, [](const std::string& text) { spdlog::warn(text); });
  server::ModelSettings& model = flags.settings.model;
  // A flag replaces the file's whole list. A saved model already has its LoRAs and quantisation.
  const bool saved = server::is_saved_model(flags.model.name);
  if (saved || command.given("--lora")) model.options.loras.clear();
  if (command.given("--api-key")) flags.settings.listen.api_keys.clear();
  if (command.given("--allow-origin")) flags.settings.listen.allowed.origins.clear();
  if (command.given("--allow-host")) flags.settings.listen.allowed.hosts.clear();
  if (saved || command.given("--quant") || command.given("--quant-int6") ||
      command.given("--quant-nf4") || command.given("--quant-sf4"))
    model.options.quantisation = {};
  static_cast<ModelOptions&>(flags.model) = model.options;
  flags.model.name = model.name;
  command.read_again();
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
  if (flags.config.empty() && flags.model.name.empty() && flags.shape.empty() &&
      std::filesystem::exists(server::ai00::kDefaultConfigFile)) {
    flags.config = server::ai00::kDefaultConfigFile;
    spdlog::info("Reading {}", flags.config.string());
  }
  if (!flags.config.empty()) apply_config(command, flags);
  if (flags.model.device == "ask") flags.model.device = choose_device(flags.model)->info().id;

  server::Settings settings = flags.settings;
  settings.listen.tls |= command.given("--tls-certificate");
  if (!command.given("--api-key")) take_key_from_environment(settings.listen);
  settings.model.engine.shared_cache.notify = [](const std::string& text) { spdlog::warn(text); };
  settings.model.name = flags.model.name;
  settings.model.options = static_cast<const ModelOptions&>(flags.model);
  settings.flag_given = [command](const char* flag) { return command.given(flag); };
  if (!flags.shape.empty()) {
    settings.model.make = [shape = flags.shape, options = settings.model.options] {
      return random_model(*std::ranges::find(released_shapes(), shape, &ModelShape::name), options);
    };
  }
  return settings;
}

void run_server(Command command, ServeFlags& flags) {
  server::Settings settings = settings_of(command, flags);
  http::StopSignal stop;
  if (flags.until_eof) terminate_at_end_of_input();
  std::atomic<bool> failed = false;
  // Only a configuration file can open the admin routes, through which another model could come.
  const auto loaded = [&](const std::exception_ptr& failure) {
    if (!failure || !flags.config.empty()) return;
    failed = true;
    stop.raise();
  };
  server::Server server(std::move(settings), loaded);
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
  server::start_log(flags.log);
  try {
    run_server(command, flags);
  } catch (const UsageError&) {
    throw;
  } catch (const std::exception& error) {
    if (!flags.log.json) throw;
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
  const auto append_to = [](std::vector<std::string>& values) {
    return [&values](const std::string& text) {
      if (server::is_blank_key(text)) refuse("at least one character", text);
      values.push_back(text);
    };
  };
  command
      .option("--api-key", "KEY", append_to(listen.api_keys),
              "Inference needs this key; by default, GODWIT_API_KEY. Repeatable")
      .repeatable();
  command
      .option("--alias", "NAME", append_to(settings.aliases),
              "Another name that requests may give the model, or * for any. Repeatable")
      .repeatable();
  Flag certificate =
      command.name("--tls-certificate", listen.certificate, "Serve HTTPS with this PEM chain");
  Flag key = command.name("--tls-key", listen.private_key, "Its private key, as PEM");
  certificate.shows_default("").needs(key);
  key.shows_default("").needs(certificate);
}

}  // namespace

void add_serve(Command program) {
  Command command = program.subcommand("serve", "Serve OpenAI's API and ai00's over HTTP");
  const auto flags = std::make_shared<ServeFlags>();
  command.runs([command, flags] { serve(command, *flags); });
  command.name("-c,--config", flags->config, "An ai00 Config.toml; flags override it");
  add_listen_flags(command, flags->settings);
  add_origin_flags(command, flags->settings.listen.allowed);
  add_log_flags(command, flags->log);
  add_model_flags(command, flags->model).excludes(add_shape_flag(command, flags->shape));
  add_engine_flags(command, flags->settings.model.engine);
  command.number("--max-queue", flags->settings.model.engine.max_queue,
                 "Requests that may wait for room in the batch", 1);
  command.number(
      "--parking-bytes", flags->settings.model.engine.parking_bytes,
      "For the states of answers that yield their slots; by default, from the free memory", 0);
  command.toggle("--until-eof", flags->until_eof,
                 "Stop when standard input ends, as a pipe does with the process that holds it");
  add_template_flag(command, flags->model);
  add_limit_flags(command, flags->settings.limits, LimitsFor::Server);
}

}  // namespace godwit::cli
