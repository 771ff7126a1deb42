#include "model/hook_site.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/error.hpp"

namespace godwit {
namespace {

class Site final : public HookSite {
 public:
  Site(HookPoint point, const HookPlace& place)
      : point_(point), place_(place), program_(place.definition.program) {}

  [[nodiscard]] HookPoint point() const override { return point_; }
  [[nodiscard]] int layer() const override { return place_.layer; }

  [[nodiscard]] std::vector<std::string> buffer_names() const override {
    std::vector<std::string> names;
    names.reserve(place_.live.size());
    for (const BufferId id : place_.live) names.push_back(program_[id].name);
    return names;
  }

  Buffer buffer(std::string_view name) override {
    for (const BufferId id : place_.live) {
      if (program_[id].name != name) continue;
      place_.lend(id);
      return handle(id);
    }
    refuse(fmt::format("no buffer \"{}\" holds a value here. These do: {}", name,
                       fmt::join(buffer_names(), ", ")));
  }

  Buffer scratch(const std::string& name, Buffer like, int width) override {
    if (width < 1) refuse(fmt::format("the buffer \"{}\" needs a width of 1 or more", name));
    const BufferId id = own({"hook." + name, width, program_[id_of(like)].rows});
    std::vector<BufferId>& carried = place_.definition.carried;
    if (std::ranges::count(carried, id) == 0) {
      carried.push_back(id);
      place_.emit(Map::apply(Activation::None, 0.0F, id));
    }
    return handle(id);
  }

  Buffer read_state(std::string_view part) override {
    const StateId state = find_state(part);
    const BufferId out = own(
        {fmt::format("state.{}", part), static_cast<int>(program_[state].size()), RowSet::Slots});
    place_.emit(ReadState{state, out});
    return handle(out);
  }

  void write_state(std::string_view part, Buffer from) override {
    const StateId state = find_state(part);
    const BufferSpec& spec = program_[id_of(from)];
    if (spec.rows != RowSet::Slots || spec.width != program_[state].size()) {
      refuse(fmt::format(
          "the state \"{}\" takes a row of {} values for each slot, which \"{}\" is not", part,
          program_[state].size(), spec.name));
    }
    place_.emit(WriteState{id_of(from), state});
  }

  void multiply_add(Buffer out, const Operand& a, const Operand& b, const Operand& c) override {
    const BufferId id = id_of(out);
    place_.emit(Map{.a = operand(a, id), .b = operand(b, id), .c = operand(c, id), .out = id});
  }

  void project(Buffer out, std::vector<float> matrix, Buffer in) override {
    const BufferSpec to = program_[id_of(out)];
    const BufferSpec from = program_[id_of(in)];
    if (to.rows != from.rows || out.index == in.index) {
      refuse(fmt::format("a projection needs two buffers with the same rows, not \"{}\" and \"{}\"",
                         to.name, from.name));
    }
    const WeightId weight =
        constant({"", WeightUse::Matrix, to.width, from.width, from.encoding}, std::move(matrix));
    place_.emit(MatMul{id_of(in), weight, id_of(out)});
  }

  void on_host(const std::vector<Buffer>& buffers, HostCallback callback) override {
    if (!callback) refuse("the callback is empty");
    HostCall call{.callback = std::move(callback)};
    for (const Buffer buffer : buffers) {
      if (std::ranges::count(call.buffers, id_of(buffer)) > 0) refuse("a buffer is listed twice");
      call.buffers.push_back(id_of(buffer));
    }
    place_.emit(call);
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    fail(ErrorCode::InvalidArgument, "{}: {}.", where(), cause);
  }

 private:
  [[nodiscard]] std::string where() const {
    return fmt::format("the hook at {}{}", name_of(point_),
                       is_in_layer(point_) ? fmt::format(" in layer {}", layer()) : "");
  }

  [[nodiscard]] Buffer handle(BufferId id) const { return {id.index, program_[id].width}; }

  [[nodiscard]] BufferId id_of(Buffer buffer) const {
    if (buffer.index < 0 || buffer.index >= std::ssize(program_.buffers))
      refuse("a buffer is not of this model");
    return {buffer.index};
  }

  BufferId own(const BufferSpec& spec) {
    const auto found = std::ranges::find(program_.buffers, spec.name, &BufferSpec::name);
    if (found != program_.buffers.end() && *found != spec)
      refuse(fmt::format("\"{}\" had another shape before", spec.name));
    return program_.buffer(spec);
  }

  [[nodiscard]] StateId find_state(std::string_view part) const {
    std::vector<std::string_view> parts;
    for (int i = 0; i < std::ssize(program_.states); ++i) {
      if (program_.states[i].layer != layer()) continue;
      if (program_.states[i].name == part) return {i};
      parts.emplace_back(program_.states[i].name);
    }
    refuse(fmt::format("the state has no part \"{}\" here. It has: {}", part,
                       parts.empty() ? "none" : fmt::to_string(fmt::join(parts, ", "))));
  }

  WeightId constant(WeightSpec spec, std::vector<float> values) {
    if (std::ssize(values) != std::int64_t{spec.rows} * spec.columns) {
      refuse(fmt::format("{} values are given where {} × {} are needed", values.size(), spec.rows,
                         spec.columns));
    }
    spec.name = "a constant of " + where();
    const auto view = TensorView::contiguous(DType::F32, {spec.rows, spec.columns},
                                             Bytes::own(std::move(values)));
    place_.definition.sources.push_back(
        {.prepare = [view](const TensorView&) { return TensorView(view); }});
    return program_.add(std::move(spec));
  }

  godwit::Operand operand(const Operand& given, BufferId out) {
    const BufferSpec to = program_[out];
    if (const auto* values = std::get_if<std::vector<float>>(&given))
      return constant({"", WeightUse::Vector, 1, to.width}, *values);
    if (const auto* value = std::get_if<float>(&given)) return *value;
    const BufferId id = id_of(std::get<Buffer>(given));
    if (program_[id].rows != to.rows || program_[id].width != to.width) {
      refuse(fmt::format("\"{}\" and \"{}\" differ in shape", program_[id].name, to.name));
    }
    return id;
  }

  HookPoint point_;
  const HookPlace& place_;
  Program& program_;
};

}  // namespace

void build_hook(const Hook& hook, const HookPlace& place) {
  Site site(hook.point, place);
  if (!hook.build) site.refuse("its function is empty");
  hook.build(site);
}

}  // namespace godwit
