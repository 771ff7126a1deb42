#include "c/boundary.hpp"

#include <array>
#include <cstdio>

namespace godwit::c {
namespace {

/// A fixed buffer, so that running out of memory can be reported too.
thread_local std::array<char, 2048> last_error{};

godwit_status status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument: return GODWIT_ERROR_INVALID_ARGUMENT;
    case ErrorCode::NotFound: return GODWIT_ERROR_NOT_FOUND;
    case ErrorCode::BadFormat: return GODWIT_ERROR_BAD_FORMAT;
    case ErrorCode::Unsupported: return GODWIT_ERROR_UNSUPPORTED;
    case ErrorCode::OutOfMemory: return GODWIT_ERROR_OUT_OF_MEMORY;
    case ErrorCode::Io: return GODWIT_ERROR_IO;
    case ErrorCode::Network: return GODWIT_ERROR_NETWORK;
    case ErrorCode::Device: return GODWIT_ERROR_DEVICE;
    case ErrorCode::Numeric: return GODWIT_ERROR_NUMERIC;
    case ErrorCode::Busy: return GODWIT_ERROR_BUSY;
    case ErrorCode::Handler:
    case ErrorCode::Internal: break;
  }
  return GODWIT_ERROR_INTERNAL;
}

godwit_status failure(godwit_status status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

}  // namespace

godwit_status report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return failure(status_of(error.code()), error.what());
  } catch (const TooSmall& error) {
    return failure(GODWIT_ERROR_TOO_SMALL, error.what());
  } catch (const std::bad_alloc&) {
    return failure(GODWIT_ERROR_OUT_OF_MEMORY, "the host ran out of memory");
  } catch (const std::exception& error) {
    return failure(GODWIT_ERROR_INTERNAL, error.what());
  }
}

}  // namespace godwit::c

const char* godwit_last_error() { return godwit::c::last_error.data(); }

const char* godwit_version() { return GODWIT_VERSION; }
