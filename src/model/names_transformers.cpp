#include <array>

#include "model/name_table.hpp"

namespace godwit {
namespace {

constexpr auto kRules = std::to_array<NameRule>({
    {"emb.", "rwkv.embeddings."},
    {"ln_out.", "rwkv.ln_out."},
    {"head.", "head."},
    {"blocks.{}.ln0.", "rwkv.blocks.{}.pre_ln."},
    {"blocks.{}.ln1.", "rwkv.blocks.{}.ln1."},
    {"blocks.{}.ln2.", "rwkv.blocks.{}.ln2."},
    {"blocks.{}.att.time_mix_k", "rwkv.blocks.{}.attention.time_mix_key"},
    {"blocks.{}.att.time_mix_v", "rwkv.blocks.{}.attention.time_mix_value"},
    {"blocks.{}.att.time_mix_r", "rwkv.blocks.{}.attention.time_mix_receptance"},
    {"blocks.{}.ffn.time_mix_k", "rwkv.blocks.{}.feed_forward.time_mix_key"},
    {"blocks.{}.ffn.time_mix_r", "rwkv.blocks.{}.feed_forward.time_mix_receptance"},
    {"blocks.{}.att.", "rwkv.blocks.{}.attention."},
    {"blocks.{}.ffn.", "rwkv.blocks.{}.feed_forward."},
});

}  // namespace

NameTable transformers_names() { return NameTable().add(kRules); }

}  // namespace godwit
