#include <array>

#include "model/name_table.hpp"

namespace godwit {
namespace {

constexpr auto kRules = std::to_array<NameRule>({
    {"emb.", "embeddings."},
    {"ln_out.", "ln_out."},
    {"head.", "head."},
    {"blocks.{}.ln0.", "blocks.{}.pre_ln."},
    {"blocks.{}.ln1.", "blocks.{}.ln1."},
    {"blocks.{}.ln2.", "blocks.{}.ln2."},
    {"blocks.{}.att.time_mix_k", "blocks.{}.attention.time_mix_key"},
    {"blocks.{}.att.time_mix_v", "blocks.{}.attention.time_mix_value"},
    {"blocks.{}.att.time_mix_r", "blocks.{}.attention.time_mix_receptance"},
    {"blocks.{}.ffn.time_mix_k", "blocks.{}.feed_forward.time_mix_key"},
    {"blocks.{}.ffn.time_mix_r", "blocks.{}.feed_forward.time_mix_receptance"},
    {"blocks.{}.att.", "blocks.{}.attention."},
    {"blocks.{}.ffn.", "blocks.{}.feed_forward."},
});

}  // namespace

NameTable transformers_names() { return NameTable().add(kRules); }

}  // namespace godwit
