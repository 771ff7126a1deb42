#include <array>

#include "model/name_table.hpp"

namespace godwit {
namespace {

constexpr auto kRules = std::to_array<NameRule>({
    {"emb.", "embed_tokens."},
    {"blocks.0.ln0.", "embedding_norm."},
    {"ln_out.", "norm."},
    {"head.", "lm_head."},
    {"blocks.{}.ln1.", "layers.{}.input_layernorm."},
    {"blocks.{}.ln2.", "layers.{}.post_attention_layernorm."},
    {"blocks.{}.att.receptance.", "layers.{}.linear_attn.r_proj."},
    {"blocks.{}.att.key.", "layers.{}.linear_attn.k_proj."},
    {"blocks.{}.att.value.", "layers.{}.linear_attn.v_proj."},
    {"blocks.{}.att.output.", "layers.{}.linear_attn.o_proj."},
    {"blocks.{}.att.ln_x.", "layers.{}.linear_attn.g_norm."},
    {"blocks.{}.att.", "layers.{}.linear_attn."},
    {"blocks.{}.ffn.", "layers.{}.mlp."},
});

}  // namespace

NameTable rwkv_rs_names() { return NameTable().add(kRules); }

}  // namespace godwit
