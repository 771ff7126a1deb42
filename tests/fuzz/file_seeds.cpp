#include <algorithm>
#include <functional>

#include "api/model_parts.hpp"
#include "engine/model_state.hpp"
#include "formats/archives.hpp"
#include "formats/safetensors.hpp"
#include "formats/samples.hpp"
#include "formats/zip_archive.hpp"
#include "fuzz/targets.hpp"
#include "fuzz/tiny_model.hpp"
#include "model/export.hpp"
#include "model/name_table.hpp"
#include "model/saved_model.hpp"

namespace godwit::fuzz {
namespace {
using namespace std::string_literals;
using enum reference::Version;
using Path = std::filesystem::path;
using Shapes = std::map<std::string, Shape>;

std::string written(const std::function<void(const Path&)>& write) {
  const test::TemporaryFolder folder;
  write(folder / "seed");
  return test::read_file(folder / "seed");
}

Shapes shapes_of(const Checkpoint& checkpoint, const NameTable& names = {}) {
  Shapes shapes;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    const Renamed stored = names.to_stored(name).value_or(Renamed{name});
    Shape& shape = shapes[stored.name] = tensor.shape;
    if (stored.transposed) std::iter_swap(shape.rbegin(), shape.rbegin() + 1);
  }
  return shapes;
}

const Shapes kTunedState{{"blocks.0.att.time_state", {2, 4, 4}}, {"blocks.0.att.ts_state", {8}}};

std::string pickle_of(const Shapes& shapes) {
  std::string program = "\x80\2" + test::pickled_storage(128) + "}(";
  for (const auto& [name, shape] : shapes)
    program.append(test::pickled_text(name)).append(test::pickled_tensor(shape));
  return program + "u.";
}

std::string safetensors_of(const Shapes& shapes) {
  std::vector<NamedTensor> tensors;
  for (const auto& [name, shape] : shapes) {
    const Bytes values = Bytes::own(std::vector(element_count(shape), to_half(0.25F)));
    tensors.push_back({name, TensorView::contiguous(DType::F16, shape, values)});
  }
  return written([&](const Path& path) { write_safetensors(path, tensors); });
}

/// The same tensors as a file of rwkv.cpp, but for types that it lacks.
std::string as_rwkv_cpp(const std::string& content) {
  const std::map<std::string_view, int> types{{"F32", 0},  {"F16", 1},   {"Q4_0", 2},
                                              {"Q4_1", 3}, {"Q5_0", 7},  {"Q5_1", 8},
                                              {"Q8_0", 9}, {"Q2_K", 11}, {"Q6_K", 15}};
  std::string file = "fmgg" + test::little_endian(101, 20);
  for (const auto& [name, entry] : test::open_content(content).tensors) {
    if (!types.contains(entry.type_name())) continue;
    Shape numbers{std::ssize(entry.shape), std::ssize(name), types.at(entry.type_name())};
    numbers.insert(numbers.end(), entry.shape.rbegin(), entry.shape.rend());
    for (const std::int64_t number : numbers) file += test::little_endian(number, 4);
    file.append(name).append(content, entry.offset, entry.length);
  }
  return file;
}

}  // namespace

Inputs pickle_seeds() {
  Inputs seeds{pickle_of(shapes_of(tiny_checkpoint(V4, 1))),
               pickle_of(shapes_of(tiny_checkpoint(V6, 1))),
               pickle_of(shapes_of(tiny_checkpoint(V7, 2))), pickle_of(kTunedState),
               pickle_of({{"blocks.0.att.key.lora_A", {2, 8}},
                          {"blocks.0.att.key.lora_B", {8, 2}},
                          {"blocks.0.att.time_decay", {2}}})};
  for (const char* name : {"weights", "protocol4", "zip64", "views"})
    seeds.push_back(test::sample(name + ".pth"s));
  seeds.push_back(test::read_file(test::source_path("tests/data/trainers/lightning.ckpt")));
  for (const char* name : {"weights", "protocol4"}) {
    const std::string content = test::sample(name + ".pth"s);
    const auto source = test::source_of(content);
    ZipArchive archive(*source);
    const Extent pickle = archive.locate(archive.names().front())->extent;
    seeds.push_back(content.substr(pickle.offset, pickle.length));
  }
  return seeds;
}

Inputs safetensors_seeds() {
  Inputs seeds{test::sample("weights.safetensors"),
               safetensors_of(kTunedState),
               safetensors_of({{"blocks.0.att.key.lora.0", {8, 2}},
                               {"blocks.0.att.key.lora.1", {8, 2}},
                               {"blocks.0.ln1.weight", {8}}}),
               safetensors_of(shapes_of(tiny_checkpoint(V4, 1), transformers_names())),
               safetensors_of(shapes_of(tiny_checkpoint(V7, 1), fla_names())),
               safetensors_of({{"model.layers.0.attn.x_x", {6, 8}}}),
               safetensors_of(shapes_of(tiny_checkpoint(V6, 1), st_names(6))),
               test::container_sample("v5.1-nogate.safetensors"),
               R"({"model_type":"rwkv7","hidden_act":"sqrelu","norm_eps":1e-5,"attn":null})",
               R"({"metadata":{},"weight_map":{"a":"1.safetensors","b":"2.safetensors"}})"};
  return seeds;
}

Inputs gguf_seeds() {
  Inputs seeds;
  for (const char* name : {"keys.gguf", "blocks.gguf", "v6-quantised.gguf"})
    seeds.push_back(test::container_sample(name));
  const std::string pieces[] = {"", "a\n", "\xff", ""};
  for (const reference::Version version : {V6, V7}) {
    seeds.push_back(
        written([&](const Path& path) { export_gguf(tiny_checkpoint(version, 1), pieces, path); }));
  }
  return seeds;
}

Inputs rwkv_cpp_seeds() {
  Inputs seeds{as_rwkv_cpp(test::container_sample("blocks.gguf")),
               as_rwkv_cpp(safetensors_of(shapes_of(tiny_checkpoint(V7, 1), st_names(7)))),
               as_rwkv_cpp(safetensors_of(
                   {{"blocks.0.att.r_k", {2, 4}}, {"blocks.0.att.x_rwkvag", {6, 1, 8}}}))};
  for (const char* name : {"v4.bin", "v5.1-gate.bin", "v5.1-nogate.bin", "v5.2.bin", "v6.bin"})
    seeds.push_back(test::container_sample(name));
  return seeds;
}

Inputs saved_seeds() {
  const auto model = [](const Checkpoint& checkpoint, const SaveOptions& options) {
    return written([&](const Path& path) { save_model(checkpoint, path, options); });
  };
  const Model::Parts& base = tiny_model().parts();
  const Program& program = base.model.definition.program;
  const State values(program.state_size(), 0.25F);
  const auto state = [&](ModelState::Data data) {
    const ModelState kept(std::make_shared<const ModelState::Data>(std::move(data)));
    return written([&](const Path& path) { save_model_state(path, program, kept, "a note"); });
  };
  const auto logits = std::make_shared<const std::vector<float>>(program.vocabulary_size());
  return {model(tiny_checkpoint(V4, 1), {.quantisation = {.nf4 = 1}}),
          model(tiny_checkpoint(V6, 1), {.quantisation = {.sf4 = 1}}),
          model(with_initial_state(tiny_checkpoint(V7, 1), program, values),
                {.quantisation = {.int8 = 1}, .tokenizer = R"({"1":"a","2":[255]})"}),
          state({values, base.fingerprint}),
          state({values, base.fingerprint, logits, {1, 2, 255}, origin_of({})}),
          "\xa4\x64name\x61n\x62id\x50" + std::string(16, 'i') +
              "\x67"
              "default\xf4\x64"
              "data" +
              "\xa2\x65shape\x84\x08\x06\x01\x01\x64"
              "data\x58\xc0" +
              std::string(192, '=')};
}

}  // namespace godwit::fuzz
