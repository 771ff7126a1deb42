#include "calibration/stage.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "graph/compose.hpp"

namespace godwit {

Stage::Stage(const Definition& definition, int layer, Device& device, WeightEncoder& encoder)
    : device_(device),
      encoder_(encoder),
      layer_(layer),
      carried_(definition.carried),
      program_(definition.program),
      weights_(program_.weights.size()) {
  const Program& whole = definition.program;
  const LayerStart first = layer < 0 ? LayerStart{} : definition.layers[layer];
  const LayerStart end =
      layer < definition.info.layers
          ? definition.layers[layer + 1]
          : LayerStart{whole.operations.size(), whole.weights.size(), whole.states.size()};
  for (std::size_t i = 0; i < whole.weights.size(); ++i) {
    if (i >= first.weight && i < end.weight) {
      weights_[i] = load(definition.sources[i], {static_cast<int>(i)});
    } else {
      program_.weights[i].rows = 0;
    }
  }
  for (std::size_t i = 0; i < whole.states.size(); ++i) {
    if (i < first.state || i >= end.state) program_.states[i].width = 0;
  }

  program_.logits = {};
  program_.operations.clear();
  for (std::size_t i = first.operation; i < end.operation; ++i) {
    const auto* head = std::get_if<Head>(&whole.operations[i]);
    if (head == nullptr) {
      program_.operations.push_back(whole.operations[i]);
      continue;
    }
    const int width = definition.info.width;
    const BufferId normed =
        program_.buffer({"all.normed", width, RowSet::Tokens, whole[head->normed].encoding});
    logits_ = program_.buffer({"all.logits", definition.info.vocabulary});
    program_.operations.emplace_back(Normalize{head->in, head->norm, width, normed});
    program_.operations.emplace_back(MatMul{normed, head->matrix, logits_});
  }
  // This gives the hidden units a buffer.
  program_ = compose(std::move(program_),
                     [](const Operation& op) { return !std::holds_alternative<FeedForward>(op); });
}

BufferId Stage::input_of(WeightId matrix) const {
  for (const Operation& operation : program_.operations) {
    std::span<const MatMul> matmuls;
    if (const auto* one = std::get_if<MatMul>(&operation)) matmuls = {one, 1};
    if (const auto* group = std::get_if<MatMuls>(&operation)) matmuls = group->matmuls;
    const auto found = std::ranges::find(matmuls, matrix, &MatMul::matrix);
    if (found != matmuls.end()) return found->in;
  }
  return {};
}

std::shared_ptr<const Weight> Stage::load(const WeightSource& source, WeightId id) const {
  const std::shared_ptr<Weight> weight = device_.allocate(program_[id]);
  encoder_.encode(source, program_[id], [&](int first_row, std::span<const std::byte> rows) {
    weight->write(first_row, rows);
  });
  return weight;
}

std::shared_ptr<const Weight> Stage::upload(WeightId matrix, const TensorView& values) const {
  const bool by_input = program_[matrix].use == WeightUse::SparseMatrix;
  return load(
      {.prepare = [&](const TensorView&) { return by_input ? values.transposed() : values; }},
      matrix);
}

// The head has no state, so its steps can be short, which keeps their logits small.
StageRunner::StageRunner(const Stage& stage, const Weights& weights, std::vector<BufferId> watched,
                         HostCallback watch)
    : layer_(stage.layer_),
      runs_(stage.logits_ ? 1 : 2),
      run_length_(stage.logits_ ? kWindow / 2 : kWindow) {
  Program program = stage.program_;
  HostCall before{.callback = [this](auto buffers) { give(buffers); }, .reads = false};
  HostCall after{.callback = [this](auto buffers) { take(buffers); }, .writes = false};
  for (std::size_t n = 0; n < stage.carried_.size(); ++n) {
    const BufferId id = stage.carried_[n];
    widths_.push_back(program[id].width);
    // The first is the residual stream. The first layer makes any others.
    if (layer_ >= 0 && (n == 0 || (layer_ > 0 && !stage.logits_))) {
      read_.push_back(n);
      before.buffers.push_back(id);
    }
    if (std::ranges::any_of(program.operations, [&](const Operation& op) {
          return std::ranges::count(outputs_of(op), id) > 0;
        })) {
      written_.push_back(n);
      after.buffers.push_back(id);
    }
  }
  if (!read_.empty()) program.operations.emplace(program.operations.begin(), before);
  if (!written_.empty()) program.operations.emplace_back(after);
  if (!watched.empty()) {
    program.operations.emplace_back(
        HostCall{.buffers = std::move(watched), .callback = std::move(watch), .writes = false});
  }
  executor_ = stage.device_.bind(program, weights, {runs_, step_rows()});
  job_ = executor_->dispatch(StepInfo{.prefill_rows = step_rows()}.padded());
}

void StageRunner::run(Activations& activations) {
  activations.carried.resize(widths_.size());
  for (const std::size_t n : written_) {
    std::shared_ptr<std::vector<float>>& values = activations.carried[n];
    if (!values) {
      values = std::make_shared<std::vector<float>>(activations.tokens.size() * widths_[n]);
    } else if (values.use_count() > 1) {
      values = std::make_shared<std::vector<float>>(*values);
    }
  }
  for (std::size_t row = 0; row < activations.tokens.size(); row += step_rows())
    step(activations, row);
}

void StageRunner::step(Activations& activations, std::size_t first_row) {
  current_ = &activations;
  first_row_ = first_row;
  const std::span<const TokenId> tokens = activations.tokens.subspan(first_row);
  Step step;
  for (int slot = 0; slot < runs_ && step.rows.size() < tokens.size(); ++slot) {
    executor_->clear(slot);
    step.runs.push_back(slot * run_length_);
    for (int position = 0; position < run_length_; ++position)
      step.rows.push_back({tokens[step.rows.size()], slot, position, run_length_});
  }
  job_->load(step);
  job_->submit();
  job_->finish({});
  job_->back();
}

void StageRunner::give(std::span<const HostRows> buffers) const {
  for (std::size_t n = 0; n < buffers.size(); ++n) {
    const HostRows& rows = buffers[n];
    const float* from = current_->carried[read_[n]]->data() + first_row_ * rows.width;
    for (std::size_t row = 0; row < rows.size(); ++row)
      std::copy_n(from + row * rows.width, rows.width, rows[row].begin());
  }
}

void StageRunner::take(std::span<const HostRows> buffers) const {
  for (std::size_t n = 0; n < buffers.size(); ++n) {
    const HostRows& rows = buffers[n];
    float* to = current_->carried[written_[n]]->data() + first_row_ * rows.width;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      // A matmul spreads any value that is not finite over its whole row.
      if (!std::isfinite(rows[row].front())) {
        fail(ErrorCode::Numeric,
             "the activations of layer {} are not finite on this text. Try --device cpu.", layer_);
      }
      std::ranges::copy(rows[row], to + row * rows.width);
    }
  }
}

}  // namespace godwit
