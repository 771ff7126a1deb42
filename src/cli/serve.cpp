#include <algorithm>
#include <atomic>

#include <spdlog/cfg/env.h>
#include <spdlog/sinks/stdout_color_sinks.h>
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
  if (saved || command.given("--quant") || command.given("--quant-nf4") ||
      command.given("--quant-sf4"))
    model.options.quantisation = {};
  static_cast<ModelOptions&>(flags.model) = model.options;
  flags.model.name = model.name;
  command.read_again();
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
  if (const auto key = environment("GODWIT_API_KEY"); key && !command.given("--api-key"))
    settings.listen.api_keys = {*key};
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

void serve(Command command, ServeFlags& flags) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("godwit"));
  spdlog::set_pattern("[%Y-%m-%d %H:%M:%S.%e] [%^%l%$] %v");
  spdlog::cfg::load_env_levels();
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
  server.drain();
}

void add_listen_flags(Command command, server::Settings& settings) {
  server::ListenSettings& listen = settings.listen;
  command.name("-i,--ip", listen.ip, "The address to listen on; 0.0.0.0 or :: is every one");
  command.number("-p,--port", listen.port, "0 takes a free one", 0, 65535);
  const auto append_to = [](std::vector<std::string>& values) {
    return [&values](const std::string& text) {
      if (text.empty()) refuse("at least one character", text);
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
  add_model_flags(command, flags->model).excludes(add_shape_flag(command, flags->shape));
  add_engine_flags(command, flags->settings.model.engine);
  command.number("--max-queue", flags->settings.model.engine.max_queue,
                 "Requests that may wait for room in the batch", 1);
  command.toggle("--until-eof", flags->until_eof,
                 "Stop when standard input ends, as a pipe does with the process that holds it");
  add_template_flag(command, flags->model);
  add_limit_flags(command, flags->settings.limits, LimitsFor::Server);
}

}  // namespace godwit::cli
