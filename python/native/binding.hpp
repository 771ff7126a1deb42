#pragma once

#include <memory>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "base/error.hpp"
#include "godwit/model.hpp"

// godwit._native is a thin layer that the package's Python code alone calls.

namespace godwit::python {

namespace nb = nanobind;

void bind_model(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_hooks(nb::module_& module);

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using FloatsIn = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using FloatsOut = nb::ndarray<nb::numpy, float>;

/// An array that owns the values.
FloatsOut to_array(std::vector<float> values, std::initializer_list<std::size_t> shape);

/// A Python function that any thread may copy and drop.
using Callable = std::shared_ptr<const nb::object>;
Callable keep(nb::handle function);

/// Logs to the package's logger, from any thread.
std::function<void(const std::string&)> logger(const char* level);

Hook make_hook(nb::handle hook);

/// Lasts while the library calls Python, which it may do on a thread of an engine's.
class Callback {
 public:
  Callback() { ++depth_; }
  Callback(const Callback&) = delete;
  Callback& operator=(const Callback&) = delete;
  ~Callback() { --depth_; }

  static bool on_this_thread() { return depth_ > 0; }

 private:
  static inline thread_local int depth_ = 0;
};

/// Keyword arguments. None counts as absent.
class Keywords {
 public:
  explicit Keywords(const nb::dict& given) : left_(nb::cast<nb::dict>(given.attr("copy")())) {}

  /// Returns whether it was given.
  template <class T>
  bool take(const char* name, T& target) {
    const nb::object value = left_.attr("pop")(name, nb::none());
    if (value.is_none()) return false;
    if (nb::try_cast(value, target)) return true;
    throw nb::type_error(fmt::format("{} cannot be {:.80}", name, nb::repr(value).c_str()).c_str());
  }
  /// Refuses those that nothing has taken.
  void finish() const {
    for (const auto [name, value] : left_) {
      throw nb::type_error(
          fmt::format("unexpected keyword argument {}", nb::repr(name).c_str()).c_str());
    }
  }

 private:
  nb::dict left_;
};

}  // namespace godwit::python
