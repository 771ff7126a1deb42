#pragma once

#include "cli/model_flags.hpp"
#include "cli/sampling_flags.hpp"
#include "server/core/settings.hpp"

// The flags of `godwit serve` that describe its models.

namespace godwit::cli {

struct ServedModelFlags {
  std::vector<std::string> names, aliases;
  std::vector<server::StateFile> states;
  std::string shape;  ///< The shape of random weights to serve in place of a model.
  ModelFlags model;
  EngineOptions engine;
  SamplingFlags sampling{.sampling = {}};
};

void add_served_model_flags(Command command, ServedModelFlags& flags);

/// Lays the flags over the models of `settings`, which are those of a Config.toml if there is one.
/// This makes the command read all its flags again, several times.
void apply_served_model_flags(Command command, ServedModelFlags& flags, server::Settings& settings);

}  // namespace godwit::cli
