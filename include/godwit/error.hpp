#pragma once

#include <stdexcept>
#include <string>

#include "godwit/export.h"

namespace godwit {

enum class ErrorCode {
  InvalidArgument,  ///< A value given by the caller is out of range or does not fit the model.
  NotFound,         ///< A file, model or device does not exist.
  BadFormat,        ///< A file is damaged, or is not what it was given as.
  Unsupported,      ///< Well-formed, but not something that Godwit runs.
  OutOfMemory,      ///< The host or the device has too little memory.
  Io,               ///< Reading or writing a file failed.
  Network,          ///< A download failed.
  Device,           ///< The device or its driver failed.
  Numeric,          ///< The computation left the range of its number format.
  Busy,             ///< A queue is full. The same call may succeed later.
  Handler,          ///< A job's handler or listener threw an exception of another type.
  Internal,         ///< A bug in Godwit.
};

/// The one exception type that Godwit throws. Its message says what was expected, what came, and
/// what to do about it.
class GODWIT_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace godwit
