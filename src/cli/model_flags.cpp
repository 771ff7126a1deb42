#include "cli/model_flags.hpp"

#include <cmath>

#include "base/ascii.hpp"
#include "cli/console.hpp"
#include "model/random_checkpoint.hpp"
#include "store/address.hpp"

namespace godwit::cli {
namespace {

void add_layer_count(Command command, const char* name, int& count, const char* help) {
  const auto read = [&count](const std::string& text) {
    count = lower_case(text) == "all" ? kAllLayers : parse_number(text, 0);
  };
  command.option(name, "N|all", read, help);
}

/// A colon may also be part of the file's name.
Lora parse_lora(const std::string& text) {
  if (text.empty()) refuse("a name", text);
  std::error_code ignored;
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos || std::filesystem::exists(text, ignored)) return {text};
  const std::string file = text.substr(0, colon);
  float alpha = 0;
  const char* end = text.data() + text.size();
  const auto parsed = fast_float::from_chars(text.data() + colon + 1, end, alpha);
  if (parsed.ec != std::errc{} || parsed.ptr != end || !std::isfinite(alpha) || file.empty())
    refuse("a file or FILE:NUMBER", text);
  return {file, LoraBlend::preset(alpha)};
}

void add_tokenizer_flag(Command command, ModelFlags& flags) {
  command.name("--tokenizer", flags.tokenizer,
               "A World vocabulary or a tokenizer.json; by default, chosen from the model");
}

void add_lora_flag(Command command, ModelFlags& flags) {
  const auto add_lora = [&](const std::string& text) { flags.loras.push_back(parse_lora(text)); };
  command
      .option(
          "-l,--lora", "FILE[:ALPHA]", add_lora,
          "Merge a LoRA file or PEFT folder; ALPHA is its lora_alpha, unless recorded. Repeatable")
      .repeatable();
}

void add_encoding_flags(Command command, ModelFlags& flags) {
  const auto set_precision = [&](Precision precision) { flags.precision = precision; };
  add_precision(command, "--precision", set_precision,
                "Of the weights and the inputs to their products")
      .shows_default(name_of(flags.precision));
  const auto set_state_precision = [&](Precision precision) { flags.state_precision = precision; };
  add_precision(command, "--state-precision", set_state_precision,
                "Of the states on a GPU; by default, int16 on CUDA and fp32 elsewhere");
  Quantisation& quantisation = flags.quantisation;
  add_layer_count(command, "-q,--quant", quantisation.int8, "Keep the first N layers as Int8");
  add_layer_count(command, "--quant-int6", quantisation.int6,
                  "The same as Int6; overrides --quant");
  add_layer_count(command, "--quant-nf4", quantisation.nf4, "The same as NF4; overrides both");
  add_layer_count(command, "--quant-sf4", quantisation.sf4, "The same as SF4; overrides all");
  command.number("--threads", flags.threads, "CPU threads; by default, all usable", 1, 1024);
}

void add_placement_flags(Command command, ModelFlags& flags) {
  command
      .text("--instruction-set", flags.instruction_set,
            "CPU kernels: avx512_vnni, avx512, avx_vnni, avx2, neon or portable, by default the "
            "best; or amx or "
            "avx512_bf16, which round to bf16")
      .environment("GODWIT_INSTRUCTION_SET");
  command.number("--token-chunk-size", flags.token_chunk_size,
                 "The most prefill tokens in a step; by default, 256, or on a discrete GPU 2048, "
                 "and 4096 with CUDA "
                 "(1024 for eval, inspect and logits)",
                 1, Capacity::kMost);
  add_layer_count(command, "--gpu-layers", flags.gpu_layers,
                  "Run the last N layers on the GPU, and the rest on the CPU");
  const auto place_table = [&](const std::string& text) { flags.embed_on_cpu = text == "cpu"; };
  command
      .choice("--embed-device", {"cpu", "gpu"}, place_table,
              "Where the embedding table is kept when a GPU is used")
      .shows_default("gpu");
}

}  // namespace

Flag add_file_flags(Command command, ModelFlags& flags) {
  const Flag model =
      command.name("-m,--model", flags.name,
                   "A file or folder, a name from `godwit models`, hf:OWNER/REPO[/FILE], or demo");
  add_tokenizer_flag(command, flags);
  return model;
}

Flag add_weight_flags(Command command, ModelFlags& flags) {
  const Flag model = add_file_flags(command, flags);
  add_lora_flag(command, flags);
  command.name("--state", flags.state,
               "Start from a tuned state, or from one that --save-state wrote");
  add_encoding_flags(command, flags);
  return model;
}

Flag add_device_flag(Command command, ModelFlags& flags) {
  static constexpr const char* kDevices = "auto, economical, ask, cpu, cuda[:N] or webgpu[:N]";
  const auto set_device = [&](const std::string& text) {
    flags.device = lower_case(text);
    if (flags.device != "ask" && !is_device_selector(flags.device)) refuse(kDevices, text);
  };
  return command.option("--device", "NAME", set_device, kDevices).shows_default(flags.device);
}

Flag add_model_flags(Command command, ModelFlags& flags) {
  const Flag model = add_weight_flags(command, flags);
  add_device_flag(command, flags);
  add_placement_flags(command, flags);
  return model;
}

void add_other_model_flags(Command command, ModelFlags& flags) {
  add_tokenizer_flag(command, flags);
  add_lora_flag(command, flags);
  add_encoding_flags(command, flags);
  add_placement_flags(command, flags);
}

Flag add_precision(Command command, const char* name, std::function<void(Precision)> set,
                   const char* help) {
  const auto read = [set = std::move(set)](const std::string& text) {
    set(text == "fp32" ? Precision::Fp32 : Precision::Fp16);
  };
  return command.choice(name, {"fp16", "fp32"}, read, help);
}

void add_template_flag(Command command, ModelFlags& flags) {
  const auto set = [&](const std::string& text) {
    flags.chat_template = ChatTemplate::named(text);
  };
  command.choice("--template", {"world", "g1", "rwkv7", "raven"}, set,
                 "How a chat is written; by default, chosen from the model");
  const auto add_speaker = [&](const char* flag, std::string Speakers::* speaker,
                               const char* help) {
    const auto read = [&flags, speaker](const std::string& text) {
      flags.speakers.*speaker = text;
      try {
        std::ignore = ChatTemplate().with(flags.speakers);
      } catch (const Error& error) {
        throw UsageError(error.what());
      }
    };
    command.option(flag, "NAME", read, help);
  };
  add_speaker("--system-name", &Speakers::system, "What a fine-tune calls the system's turns");
  add_speaker("--user-name", &Speakers::user, "The same for the user's");
  add_speaker("--assistant-name", &Speakers::assistant, "The same for its own");
}

Flag add_shape_flag(Command command, std::string& shape) {
  std::vector<std::string> names;
  for (const ModelShape& released : released_shapes()) names.emplace_back(released.name);
  const auto set = [&shape](const std::string& text) { shape = text; };
  return command.choice("--shape", names, set, "Random weights of a released model's sizes")
      .shows_default(shape);
}

void add_speculation_flags(Command command, ModelFlags& flags, Speculation& speculate) {
  const auto set = [&speculate](const std::string& text) {
    speculate = text == "off" ? Speculation::Off : Speculation::Auto;
  };
  command
      .choice("--speculate", {"auto", "off"}, set,
              "Speculative decoding: verify several guessed tokens in a step, where that pays")
      .shows_default("auto");
  command.name("--draft", flags.draft,
               "A small model with the same vocabulary that guesses tokens; named as for --model");
}

void add_reranker_flag(Command command, ModelFlags& flags) {
  command.name("--reranker", flags.reranker,
               "The reranker that belongs to an embedder: a file, or a name as for --model");
}

void add_engine_flags(Command command, EngineOptions& engine) {
  command.number("--max-batch", engine.max_batch,
                 "Answers that advance together; by default, what suits the device", 1,
                 EngineOptions::kMostBatch);
  command.number("--device-cache-bytes", engine.device_cache_bytes,
                 "The prefix cache's budget on the GPU; by default, from its free memory", 0);
  command.number("--host-cache-bytes", engine.host_cache_bytes,
                 "The prefix cache's budget in host memory", 0);
  SharedCacheOptions& shared = engine.shared_cache;
  const auto set_address = [&shared](const std::string& text) {
    try {
      if (!text.empty()) store::parse_address(text);
    } catch (const Error& error) {
      throw UsageError(error.what());
    }
    shared.address = text;
    shared.notify = note;
  };
  command
      .option("--shared-cache", "FOLDER|URL", set_address,
              "Share states with other processes, in a folder or at redis://HOST:PORT")
      .environment("GODWIT_SHARED_CACHE");
  command.number("--shared-cache-bytes", shared.bytes,
                 "The shared cache's budget, for all processes together", 1);
  command.number("--shared-cache-timeout", shared.timeout_seconds,
                 "Seconds that a request waits for a state", 0.001, 3600);
  command.number("--shared-cache-tokens", shared.least_tokens,
                 "The fewest that a state must save; by default, what suits the device", 1);
}

void add_save_state(Command command, std::string& file) {
  command.name("--save-state", file, "Write the final state, for --state to go on from");
}

}  // namespace godwit::cli
