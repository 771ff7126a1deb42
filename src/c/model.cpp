// Models, states and sessions.

#include <algorithm>

#include "c/boundary.hpp"

struct godwit_session {  // NOLINT(readability-identifier-naming)
  godwit::Session session;
  std::size_t vocabulary;
};

namespace godwit::c {
namespace {

Precision precision_of(int bits, const char* name) {
  if (bits != 16 && bits != 32)
    fail(ErrorCode::InvalidArgument, "{} must be 16 or 32, but is {}", name, bits);
  return bits == 16 ? Precision::Fp16 : Precision::Fp32;
}

ModelOptions options_of(const godwit_model_options& given) {
  ModelOptions options{.threads = given.threads,
                       .gpu_layers = given.gpu_layers,
                       .precision = precision_of(given.precision_bits, "precision_bits"),
                       .quantisation = {.int8 = given.int8_layers,
                                        .nf4 = given.nf4_layers,
                                        .sf4 = given.sf4_layers,
                                        .int6 = given.int6_layers}};
  if (given.state_precision_bits != 0)
    options.state_precision = precision_of(given.state_precision_bits, "state_precision_bits");
  if (given.device != nullptr) options.device = given.device;
  if (given.lora != nullptr) {
    options.loras = {{given.lora}};
    if (given.lora_alpha != 0) options.loras[0].blend = LoraBlend::preset(given.lora_alpha);
  }
  if (given.state != nullptr) options.state = given.state;
  if (given.tokenizer != nullptr) options.tokenizer = given.tokenizer;
  if (given.chat_template != nullptr)
    options.chat_template = ChatTemplate::named(given.chat_template);
  return options;
}

template <class T>
void copy_out(const auto& result, T* buffer, std::size_t capacity, std::size_t& size) {
  const std::span room = array_of(buffer, capacity, "the buffer");
  size = result.size();
  if (capacity < size)
    throw TooSmall(fmt::format("the buffer holds {}, but {} are needed", capacity, size));
  std::ranges::copy(result, room.begin());
}

}  // namespace
}  // namespace godwit::c

using namespace godwit;
using namespace godwit::c;

godwit_status godwit_model_load(const char* name, const godwit_model_options* options,
                                godwit_model** model) {
  return guarded([&] {
    godwit_model*& result = required(model, "model");
    const Model loaded(
        text_of(name, "name"),
        options != nullptr
            ? options_of(sized(options, "options", offsetof(godwit_model_options, int6_layers)))
            : ModelOptions{});
    const ModelInfo& info = loaded.info();
    result = new godwit_model{loaded,
                              {loaded.name().c_str(), loaded.device().id.c_str(), info.version,
                               info.vocabulary, info.layers, info.width}};
  });
}

void godwit_model_free(godwit_model* model) { delete model; }

const godwit_model_info* godwit_model_get_info(const godwit_model* model) {
  return model != nullptr ? &model->info : nullptr;
}

godwit_status godwit_tokenize(const godwit_model* model, const char* text, size_t length,
                              int32_t* tokens, size_t capacity, size_t* count) {
  return guarded([&] {
    const std::string_view all(array_of(text, length, "text").data(), length);
    copy_out(required(model, "model").model.tokenize(all), tokens, capacity,
             required(count, "count"));
  });
}

godwit_status godwit_detokenize(const godwit_model* model, const int32_t* tokens, size_t count,
                                char* text, size_t capacity, size_t* length) {
  return guarded([&] {
    copy_out(required(model, "model").model.detokenize(array_of(tokens, count, "tokens")), text,
             capacity, required(length, "length"));
  });
}

godwit_status godwit_state_load(const godwit_model* model, const char* path, godwit_state** state) {
  return guarded([&] {
    godwit_state*& result = required(state, "state");
    result = new godwit_state{required(model, "model").model.load_state(text_of(path, "path"))};
  });
}

godwit_status godwit_state_save(const godwit_model* model, const godwit_state* state,
                                const char* path) {
  return guarded([&] {
    required(model, "model")
        .model.save_state(required(state, "state").state, text_of(path, "path"));
  });
}

godwit_status godwit_state_from_values(const godwit_model* model, const float* values, size_t count,
                                       godwit_state** state) {
  return guarded([&] {
    godwit_state*& result = required(state, "state");
    const std::span all = array_of(values, count, "values");
    result = new godwit_state{required(model, "model").model.make_state({all.begin(), all.end()})};
  });
}

godwit_status godwit_state_get_values(const godwit_state* state, const float** values,
                                      size_t* count) {
  return guarded([&] {
    const std::span all = required(state, "state").state.values();
    std::tie(required(values, "values"), required(count, "count")) =
        std::pair(all.data(), all.size());
  });
}

void godwit_state_free(godwit_state* state) { delete state; }

godwit_status godwit_session_new(const godwit_model* model, godwit_session** session) {
  return guarded([&] {
    godwit_session*& result = required(session, "session");
    const Model& owner = required(model, "model").model;
    result = new godwit_session{Session(owner), static_cast<std::size_t>(owner.info().vocabulary)};
  });
}

void godwit_session_free(godwit_session* session) { delete session; }

godwit_status godwit_session_step(godwit_session* session, const int32_t* tokens, size_t count,
                                  float* logits, size_t capacity) {
  return guarded([&] {
    godwit_session& own = required(session, "session");
    if (logits != nullptr && capacity < own.vocabulary) {
      fail(ErrorCode::InvalidArgument, "`logits` holds {}, but the vocabulary has {} tokens",
           capacity, own.vocabulary);
    }
    const std::vector<float> row = own.session.feed(array_of(tokens, count, "tokens"));
    if (logits != nullptr) std::ranges::copy(row, logits);
  });
}

godwit_status godwit_session_get_state(godwit_session* session, godwit_state** state) {
  return guarded([&] {
    godwit_state*& result = required(state, "state");
    result = new godwit_state{required(session, "session").session.state()};
  });
}

godwit_status godwit_session_set_state(godwit_session* session, const godwit_state* state) {
  return guarded([&] {
    Session& own = required(session, "session").session;
    state != nullptr ? own.set_state(state->state) : own.reset();
  });
}
