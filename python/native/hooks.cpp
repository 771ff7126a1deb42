#include <algorithm>

#include "base/quote.hpp"
#include "binding.hpp"

namespace godwit::python {
namespace {

/// What Python holds of a site, which it may keep for longer than the site lasts.
struct SiteHandle {
  HookSite* site = nullptr;

  HookSite* operator->() const {
    if (site == nullptr)
      fail(ErrorCode::InvalidArgument, "a HookSite can be used only while its model loads");
    return site;
  }
};

/// The function gets copies, which it may keep. What it leaves in them is copied back.
void call_on_host(const nb::object& function, std::span<const HostRows> buffers) {
  std::vector<FloatsOut> copies;
  nb::list arguments;
  for (const HostRows& rows : buffers) {
    std::vector<float> values;
    values.reserve(rows.size() * rows.width);
    for (std::size_t row = 0; row < rows.size(); ++row)
      values.insert(values.end(), rows[row].begin(), rows[row].end());
    copies.push_back(to_array(std::move(values), {rows.size(), rows.width}));
    arguments.append(nb::cast(copies.back(), nb::rv_policy::reference));
  }
  function(*arguments);
  for (std::size_t n = 0; n < buffers.size(); ++n) {
    const HostRows& rows = buffers[n];
    for (std::size_t row = 0; row < rows.size(); ++row)
      std::copy_n(copies[n].data() + row * rows.width, rows.width, rows[row].begin());
  }
}

HostCallback host_callback(nb::handle function) {
  return [kept = keep(function)](std::span<const HostRows> buffers) {
    const nb::gil_scoped_acquire gil;
    const Callback callback;
    try {
      call_on_host(*kept, buffers);
    } catch (const nb::python_error& error) {
      if (error.matches(PyExc_KeyboardInterrupt)) throw;
      fail(ErrorCode::Handler, "a hook raised an exception:\n{}", error.what());
    }
  };
}

HookSite::Operand operand_of(nb::handle value) {
  if (nb::isinstance<HookSite::Buffer>(value)) return nb::cast<HookSite::Buffer>(value);
  const auto values = nb::cast<FloatsIn>(value);
  if (values.ndim() == 0) return *values.data();
  return std::vector(values.data(), values.data() + values.size());
}

}  // namespace

Hook make_hook(nb::handle hook) {
  const auto name = nb::cast<std::string>(hook.attr("point"));
  const std::optional<HookPoint> point = hook_point_named(name);
  if (!point) {
    fail(ErrorCode::InvalidArgument, "there is no hook point {}. docs/hooks.md lists them.",
         quote(name));
  }
  const auto build = [kept = keep(hook.attr("_build"))](HookSite& site) {
    const nb::gil_scoped_acquire gil;
    const nb::object handle = nb::cast(SiteHandle{&site});
    const std::unique_ptr<SiteHandle, void (*)(SiteHandle*)> expiry(
        nb::inst_ptr<SiteHandle>(handle), [](SiteHandle* held) { held->site = nullptr; });
    (*kept)(handle);
  };
  return {*point, nb::cast<std::optional<int>>(hook.attr("layer")), build};
}

void bind_hooks(nb::module_& module) {
  using Buffer = HookSite::Buffer;
  using Site = const SiteHandle&;
  using Name = const std::string&;
  nb::class_<Buffer>(module, "Buffer").def_ro("width", &Buffer::width);
  nb::class_<SiteHandle>(module, "HookSite")
      .def("layer", [](Site site) { return site->layer(); })
      .def("buffer_names", [](Site site) { return site->buffer_names(); })
      .def("buffer", [](Site site, Name name) { return site->buffer(name); })
      .def("scratch", [](Site site, Name name, Buffer like,
                         int width) { return site->scratch(name, like, width); })
      .def("read_state", [](Site site, Name part) { return site->read_state(part); })
      .def("write_state", [](Site site, Name part, Buffer from) { site->write_state(part, from); })
      .def("multiply_add",
           [](Site site, Buffer out, nb::handle a, nb::handle b, nb::handle c) {
             site->multiply_add(out, operand_of(a), operand_of(b), operand_of(c));
           })
      .def("project",
           [](Site site, Buffer out, const FloatsIn& matrix, Buffer in) {
             site->project(out, {matrix.data(), matrix.data() + matrix.size()}, in);
           })
      .def("on_host", [](Site site, const std::vector<Buffer>& buffers, nb::handle function) {
        site->on_host(buffers, host_callback(function));
      });
}

}  // namespace godwit::python
