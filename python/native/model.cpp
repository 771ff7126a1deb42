// Models, states and sessions.

#include "base/quote.hpp"
#include "binding.hpp"

namespace godwit::python {
namespace {

void take_precision(Keywords& given, const char* name, auto& target) {
  std::string text;
  if (!given.take(name, text)) return;
  if (text != "fp16" && text != "fp32")
    fail(ErrorCode::InvalidArgument, "{} must be fp16 or fp32, but is {}", name, quote(text));
  target = text == "fp16" ? Precision::Fp16 : Precision::Fp32;
}

void take_layers(Keywords& given, const char* name, int& target) {
  std::variant<int, std::string> count;
  if (!given.take(name, count)) return;
  const int* number = std::get_if<int>(&count);
  if (number != nullptr ? *number < 0 : std::get<std::string>(count) != "all")
    fail(ErrorCode::InvalidArgument, "{} must be a number of layers, or \"all\"", name);
  target = number != nullptr ? *number : kAllLayers;
}

ModelOptions model_options(const nb::dict& keywords) {
  ModelOptions options;
  Keywords given(keywords);
  given.take("device", options.device);
  given.take("threads", options.threads);
  given.take("token_chunk_size", options.token_chunk_size);
  given.take("embed_on_cpu", options.embed_on_cpu);
  given.take("state", options.state);
  given.take("tokenizer", options.tokenizer);
  if (std::filesystem::path name; given.take("draft", name)) options.draft = name.string();
  if (std::filesystem::path name; given.take("reranker", name)) options.reranker = name.string();
  take_precision(given, "precision", options.precision);
  take_precision(given, "state_precision", options.state_precision);
  take_layers(given, "gpu_layers", options.gpu_layers);
  take_layers(given, "quant", options.quantisation.int8);
  take_layers(given, "quant_int6", options.quantisation.int6);
  take_layers(given, "quant_nf4", options.quantisation.nf4);
  take_layers(given, "quant_sf4", options.quantisation.sf4);
  if (std::string name; given.take("template", name))
    options.chat_template = ChatTemplate::named(name);
  given.take("system_name", options.speakers.system);
  given.take("user_name", options.speakers.user);
  given.take("assistant_name", options.speakers.assistant);
  using Path = std::filesystem::path;
  std::vector<std::variant<Path, std::pair<Path, float>>> loras;
  given.take("loras", loras);
  for (const auto& lora : loras) {
    const auto* both = std::get_if<1>(&lora);
    options.loras.push_back(both != nullptr ? Lora{both->first, LoraBlend::preset(both->second)}
                                            : Lora{std::get<Path>(lora)});
  }
  std::vector<nb::object> hooks;
  given.take("hooks", hooks);
  for (const nb::object& hook : hooks) options.hooks.push_back(make_hook(hook));
  given.finish();

  options.notify = logger("info");
  options.download_progress = options.load_progress = [](std::uint64_t, std::uint64_t) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  return options;
}

nb::dict info_of(const Model& model) {
  const ModelInfo& info = model.info();
  nb::dict all;
  all["name"] = model.name();
  all["device"] = model.device().id;
  all["version"] = info.version;
  all["vocabulary"] = info.vocabulary;
  all["layers"] = info.layers;
  all["width"] = info.width;
  all["head_size"] = info.head_size;
  all["embedder"] = info.embedder;
  return all;
}

}  // namespace

void bind_model(nb::module_& module) {
  using Ids = std::vector<std::int32_t>;
  module.def(
      "devices",
      [] {
        std::vector<std::pair<std::string, std::string>> all;
        for (const DeviceInfo& device : list_devices().devices)
          all.emplace_back(device.id, device.name);
        return all;
      },
      WithoutGil());

  nb::class_<ModelState>(module, "State")
      .def(
          "values",
          [](const ModelState& state) {
            const std::span values = state.values();
            return nb::ndarray<nb::numpy, const float>(values.data(), {values.size()});
          },
          nb::rv_policy::reference_internal)
      .def(
          "tokens",
          [](const ModelState& state) { return Ids(state.tokens().begin(), state.tokens().end()); })
      .def("note", &ModelState::note);

  nb::class_<Model>(module, "Model")
      .def("__init__",
           [](Model* self, const std::filesystem::path& name, const nb::dict& keywords) {
             const ModelOptions options = model_options(keywords);
             const nb::gil_scoped_release release;
             new (self) Model(name.string(), options);
           })
      .def("info", info_of)
      .def("tokenize",
           [](const Model& model, const nb::bytes& text) {
             const std::string_view bytes(text.c_str(), text.size());
             const nb::gil_scoped_release release;
             return model.tokenize(bytes);
           })
      .def("detokenize",
           [](const Model& model, const Ids& tokens) {
             const std::string text = model.detokenize(tokens);
             return nb::bytes(text.data(), text.size());
           })
      .def("load_state", &Model::load_state, WithoutGil())
      .def("save_state", &Model::save_state, WithoutGil())
      .def("make_state", [](const Model& model, const FloatsIn& values) {
        return model.make_state({values.data(), values.data() + values.size()});
      });

  nb::class_<Session>(module, "Session")
      .def(nb::init<const Model&>(), WithoutGil())
      .def("feed",
           [](Session& session, const Ids& tokens, bool every_row) {
             std::vector<float> logits;
             {
               const nb::gil_scoped_release release;
               logits = every_row ? session.feed_all(tokens) : session.feed(tokens);
             }
             const std::size_t rows = every_row ? tokens.size() : 1;
             const std::size_t columns = logits.size() / rows;
             return to_array(std::move(logits), {rows, columns});
           })
      .def("reset", &Session::reset, WithoutGil())
      .def("state", &Session::state, WithoutGil())
      .def("set_state", &Session::set_state, WithoutGil());
}

}  // namespace godwit::python
