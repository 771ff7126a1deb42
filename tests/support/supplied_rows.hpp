#pragma once

#include "graph/device.hpp"

namespace godwit::test {

/// Reads out rows of logits on a device, with no model behind them.
class SuppliedRows {
 public:
  SuppliedRows(Device& device, int vocabulary, int slots) {
    Program program;
    program.tokens = vocabulary;
    program.logits = program.buffer({"logits", vocabulary, RowSet::Outputs});
    job_ = device.bind(program, {}, {slots, 1})->dispatch({});
  }

  StepResult read(const Readout& readout) {
    job_->load({});
    job_->finish(readout);
    return job_->back();
  }

 private:
  std::unique_ptr<StepJob> job_;
};

/// Adds a row to a readout that has no step, and returns its index.
inline int supply(Readout& readout, std::vector<float> logits) {
  readout.supplied.push_back(std::make_shared<const std::vector<float>>(std::move(logits)));
  return static_cast<int>(readout.supplied.size()) - 1;
}

}  // namespace godwit::test
