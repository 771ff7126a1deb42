#include "binding.hpp"

namespace godwit::python {
namespace {

const char* error_class(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument: return "InvalidArgumentError";
    case ErrorCode::NotFound: return "NotFoundError";
    case ErrorCode::BadFormat: return "BadFormatError";
    case ErrorCode::Unsupported: return "UnsupportedError";
    case ErrorCode::OutOfMemory: return "OutOfMemoryError";
    case ErrorCode::Io:
    case ErrorCode::Network: return "TransferError";
    case ErrorCode::Numeric: return "NumericError";
    case ErrorCode::Busy: return "BusyError";
    default: return "Error";
  }
}

/// A message may name a file whose name is not UTF-8.
nb::object lenient_text(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

void translate(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("godwit.errors").attr(error_class(error.code()));
    PyErr_SetObject(type.ptr(), lenient_text(error.what()).ptr());
  }
}

}  // namespace

FloatsOut to_array(std::vector<float> values, std::initializer_list<std::size_t> shape) {
  auto* kept = new std::vector<float>(std::move(values));
  const nb::capsule owner(
      kept, [](void* vector) noexcept { delete static_cast<std::vector<float>*>(vector); });
  return {kept->data(), shape, owner};
}

Callable keep(nb::handle function) {
  return {new nb::object(nb::borrow(function)), [](const nb::object* object) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            delete object;
          }};
}

std::function<void(const std::string&)> logger(const char* level) {
  const Callable log =
      keep(nb::module_::import_("logging").attr("getLogger")("godwit").attr(level));
  return [log](const std::string& text) {
    const nb::gil_scoped_acquire gil;
    const Callback callback;
    try {
      (*log)("%s", lenient_text(text));
    } catch (nb::python_error& error) {
      // Ctrl-C is for the next check of the main thread's.
      if (error.matches(PyExc_KeyboardInterrupt)) return PyErr_SetInterrupt();
      error.discard_as_unraisable(*log);
    }
  };
}

}  // namespace godwit::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace godwit::python;
  nb::set_leak_warnings(false);  // A hook that refers to its model keeps it for good.
  nb::register_exception_translator(translate);
  module.attr("version") = GODWIT_VERSION;
  bind_model(module);
  bind_engine(module);
  bind_hooks(module);
}
