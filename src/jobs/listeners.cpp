#include "godwit/jobs/listeners.hpp"

#include <iostream>

#include "base/error.hpp"

namespace godwit::jobs {

void WriteText::on_text(std::string_view text) {
  if (!(*stream_ << text << std::flush))
    fail(ErrorCode::Io, "cannot write the job's text: its stream is closed or full.");
}

PrintText::PrintText() : WriteText(std::cout) {}

}  // namespace godwit::jobs
