#include "engine/entry_steps.hpp"

#include <map>

namespace godwit {
namespace {

StepJobPool::Lease start_entry(Runtime& runtime, int entry, const Sequences& sequences) {
  static constexpr TokenId kSupplied = StepRow::kEmbedded;
  static constexpr TokenId kUnused = 0;
  std::vector<Run> runs;
  std::vector<float> inputs;
  Readout readout;
  for (const std::shared_ptr<Sequence>& sequence : sequences) {
    const std::vector<float> input = sequence->start_entry();
    inputs.insert(inputs.end(), input.begin(), input.end());
    readout.pools.push_back({static_cast<int>(runs.size())});
    runs.push_back({sequence->slot.index, {input.empty() ? &kUnused : &kSupplied, 1}});
  }
  StepJobPool::Lease job = runtime.begin(runs, {.entry = entry}, std::move(inputs));
  job->finish(readout);
  return job;
}

}  // namespace

void EntrySteps::start(Runtime& runtime, const Sequences& sequences) {
  std::map<int, Sequences> ready;
  for (const std::shared_ptr<Sequence>& sequence : sequences) {
    if (sequence->wants_entry()) ready[sequence->request().embedding->entry].push_back(sequence);
  }
  for (const auto& [entry, members] : ready) {
    try {
      steps_.push_back({members, start_entry(runtime, entry, members)});
      for (const std::shared_ptr<Sequence>& sequence : members) ++sequence->steps_in_flight;
    } catch (const NoRoomForStep&) {
      for (const std::shared_ptr<Sequence>& sequence : members)
        sequence->group().fail(std::current_exception());
    }
  }
}

void EntrySteps::record() {
  for (const auto& [sequences, job] : steps_) {
    const std::vector<double> results = job->back().sums;
    const std::size_t width = results.size() / sequences.size();
    for (std::size_t i = 0; i < sequences.size(); ++i) {
      --sequences[i]->steps_in_flight;
      sequences[i]->take_entry(std::span(results).subspan(i * width, width));
    }
  }
  steps_.clear();
}

}  // namespace godwit
