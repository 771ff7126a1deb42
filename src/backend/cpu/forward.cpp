#include "backend/cpu/forward.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "graph/compose.hpp"

namespace godwit::cpu {

Forward::Forward(Context& context, const Program& program, Weights weights, Slots& slots,
                 const Capacity& capacity)
    : context_(context),
      kernels_(context.kernels),
      program_(compose(program, has_kernel)),
      weights_(std::move(weights)),
      slots_(slots),
      matmul_runner_(context) {
  int widest = 0;
  for (const BufferSpec& spec : program_.buffers) {
    buffers_.emplace_back(capacity.rows(spec.rows), spec.width);
    widest = std::max(widest, spec.width);
  }
  for (int thread = 0; thread < context.pool.size(); ++thread) {
    scratch_.emplace_back(kWkvScratchRows, widest);
  }
  constants_ = Buffer(3, widest);
}

void Forward::run(const Step& step) {
  step_ = &step;
  // Rows of logits are large, so output buffers grow on demand.
  const int outputs = step.info().output_rows;
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    const BufferSpec& spec = program_.buffers[i];
    if (spec.rows == RowSet::Outputs) buffers_[i].reserve(outputs, spec.width);
  }
  const float* supplied = step.embeddings.data();
  for (int row = 0; !step.embeddings.empty() && row < step.count(RowSet::Tokens); ++row) {
    if (step.rows[row].token != StepRow::kEmbedded) continue;
    std::copy_n(supplied, width(program_.embedding), rows(program_.embedding)[row]);
    supplied += width(program_.embedding);
  }
  const PassProgram& pass = passes_[step.pass];
  result_ = pass.result;
  for (const Operation& operation : pass.operations) {
    std::visit(
        [this]<class Op>(const Op& op) {
          if constexpr (!kComposed<Op>) this->apply(op);
        },
        operation);
  }
}

std::vector<double> Forward::pool(std::span<const Pool> pools) const {
  std::vector<double> sums;
  for (const auto [first, count] : pools) {
    sums.resize(sums.size() + width(result_));
    const std::span sum = std::span(sums).last(width(result_));
    for (int row = first; row < first + count; ++row)
      std::transform(sum.begin(), sum.end(), rows(result_)[row], sum.begin(), std::plus());
  }
  return sums;
}

const CpuWeight& Forward::weight(WeightId id) const {
  return static_cast<const CpuWeight&>(*weights_[id.index]);
}

const float* Forward::vector(WeightId id, int from) const {
  return id ? weight(id).vector() + from : nullptr;
}

NormVectors Forward::vectors(const Norm& norm, int from) const {
  return {vector(norm.weight, from), vector(norm.bias, from), norm.epsilon};
}

template <class Body>
void Forward::for_row_blocks(BufferId buffer, const Body& body) {
  const int count = row_count(buffer);
  const int block = std::clamp(count / context_.pool.size(), 1, 16);
  context_.pool.run(ceil_div(count, block), [&](std::int64_t task, int thread) {
    const int first = static_cast<int>(task) * block;
    body(first, std::min(count, first + block), thread);
  });
}

template <class Body>
void Forward::for_rows(BufferId buffer, const Body& body) {
  for_row_blocks(buffer, [&](int first, int end, int) {
    for (int row = first; row < end; ++row) body(row);
  });
}

template <class Body>
void Forward::for_heads(StateId state, const Body& body) {
  const int size = program_[state].head_size;
  const int heads = program_[state].width / size;
  // Reversed, so that the prefill runs, which come last and take longest, start first.
  const std::int64_t tasks = std::ssize(step_->runs) * heads;
  context_.pool.run(tasks, [&](std::int64_t task, int thread) {
    const int first = step_->runs[(tasks - 1 - task) / heads];
    const int channel = static_cast<int>(task % heads) * size;
    body(first, channel,
         slots_.part(step_->rows[first].slot, state) + std::ptrdiff_t{channel} * size, thread);
  });
}

void Forward::apply(const Embed& op) {
  for (int row = 0; row < row_count(op.out); ++row) {
    const StepRow& source = step_->rows[row];
    if (source.token == StepRow::kEmbedded) continue;
    const TokenId token =
        source.token == StepRow::kSampled ? slots_.sampled(source.slot) : source.token;
    weight(op.table).read_row(std::max(token, 0), rows(op.out)[row]);
  }
}

void Forward::apply(const SelectOutputs& op) {
  for_rows(op.out, [&](int row) {
    std::copy_n(rows(op.in)[step_->outputs[row]], width(op.out), rows(op.out)[row]);
  });
}

void Forward::apply(const Normalize& op) {
  for_rows(op.out, [&](int row) {
    for (int first = 0; first < width(op.out); first += op.group) {
      kernels_.normalize(rows(op.in)[row] + first, vectors(op.norm, first),
                         rows(op.out)[row] + first, op.group);
    }
  });
}

void Forward::apply(const GroupSum& op) {
  for_rows(op.out, [&](int row) {
    for (int first = 0; first < width(op.out); first += op.group) {
      std::fill_n(rows(op.out)[row] + first, op.group,
                  kernels_.sum(rows(op.in)[row] + first, op.group));
    }
  });
}

void Forward::apply(const Shift& op) {
  const Rows in = rows(op.in);
  for_rows(op.out, [&](int row) {
    const StepRow& token = step_->rows[row];
    float* state = slots_.part(token.slot, op.state);
    std::copy_n(token.position == 0 ? state : in[row - 1], width(op.out), rows(op.out)[row]);
    if (token.position == 0) std::copy_n(in[row + token.length - 1], width(op.out), state);
  });
}

void Forward::apply(const Map& op) {
  std::array<Rows, 3> operands;
  int n = 0;
  for (const Operand* operand : {&op.a, &op.b, &op.c}) {
    if (const auto* buffer = std::get_if<BufferId>(operand)) {
      operands[n] = rows(*buffer);
    } else {
      float* row = constants_.rows()[n];
      operands[n] = {row, 0};
      if (const auto* id = std::get_if<WeightId>(operand)) {
        std::copy_n(vector(*id), width(op.out), row);
      } else {
        std::fill_n(row, width(op.out), std::get<float>(*operand));
      }
    }
    ++n;
  }
  for_rows(op.out, [&](int row) {
    kernels_.map(op.function, op.activation, operands[0][row], operands[1][row], operands[2][row],
                 rows(op.out)[row], width(op.out));
  });
}

void Forward::multiply(std::span<const MatMul> matmuls) {
  matmuls_.clear();
  for (const MatMul& op : matmuls) {
    matmuls_.push_back({.in = rows(op.in),
                        .rows = row_count(op.in),
                        .narrow = program_[op.in].encoding != Encoding::F32,
                        .matrix = &weight(op.matrix),
                        .out = {rows(op.out), op.activation, op.accumulate}});
  }
  matmul_runner_.run(matmuls_);
}

void Forward::apply(const RowMatMul& op) {
  const int size = width(op.out);
  for_rows(op.out, [&](int row) {
    float* out = rows(op.out)[row];
    const float* matrix = rows(op.matrices)[row];
    std::fill_n(out, size, 0.0F);
    for (const float factor : std::span(rows(op.in)[row], size)) {
      for (int j = 0; j < size; ++j) out[j] += factor * *matrix++;
    }
  });
}

void Forward::apply(const Scan4& op) {
  constexpr int kChannels = 256;
  const int parts = ceil_div(width(op.out), kChannels);
  context_.pool.run(std::ssize(step_->runs) * parts, [&](std::int64_t task, int) {
    const int first = step_->runs[task / parts];
    const int channel = static_cast<int>(task % parts) * kChannels;
    const auto state = [&](StateId id) {
      return slots_.part(step_->rows[first].slot, id) + channel;
    };
    for (int row = first; row < first + step_->rows[first].length; ++row) {
      const auto at = [&](BufferId id) { return rows(id)[row] + channel; };
      kernels_.scan4(
          {at(op.key), at(op.value), vector(op.log_decay, channel), vector(op.bonus, channel),
           at(op.out), state(op.numerator), state(op.denominator), state(op.exponent)},
          std::min(kChannels, width(op.out) - channel));
    }
  });
}

void Forward::apply(const Scan6& op) {
  for_heads(op.state, [&](int first, int channel, float* state, int) {
    const auto* fixed = std::get_if<WeightId>(&op.decay);
    for (int row = first; row < first + step_->rows[first].length; ++row) {
      const auto at = [&](BufferId id) { return rows(id)[row] + channel; };
      const float* decay =
          fixed != nullptr ? vector(*fixed, channel) : at(std::get<BufferId>(op.decay));
      kernels_.scan6({at(op.receptance), decay, at(op.key), at(op.value), vector(op.bonus, channel),
                      at(op.out)},
                     state, program_[op.state].head_size);
    }
  });
}

void Forward::apply(const Scan7& op) {
  for_heads(op.state, [&](int first, int channel, float* state, int) {
    for (int row = first; row < first + step_->rows[first].length; ++row) {
      const auto at = [&](BufferId id) { return rows(id)[row] + channel; };
      kernels_.scan7({at(op.receptance), at(op.decay), at(op.key), at(op.value), at(op.removal),
                      at(op.rate), at(op.out)},
                     state, program_[op.state].head_size);
    }
  });
}

void Forward::apply(const ReadState& op) {
  for_rows(op.out, [&](int run) {
    std::copy_n(slots_.part(step_->rows[step_->runs[run]].slot, op.state), width(op.out),
                rows(op.out)[run]);
  });
}

void Forward::apply(const WriteState& op) {
  for_rows(op.in, [&](int run) {
    std::copy_n(rows(op.in)[run], width(op.in),
                slots_.part(step_->rows[step_->runs[run]].slot, op.state));
  });
}

void Forward::apply(const HostCall& op) {
  std::vector<std::vector<int>> slots(op.buffers.size());
  std::vector<HostRows> views;
  for (const BufferId id : op.buffers) {
    const std::vector<int>& own = slots[views.size()] = step_->slots(program_[id].rows);
    views.push_back({rows(id).data, static_cast<std::size_t>(rows(id).stride),
                     static_cast<std::size_t>(width(id)), own});
  }
  op.callback(views);
}

// A run's first row both reads the state and replaces it, so no other task touches it.
void Forward::apply(const NormShiftMix& op) {
  const Rows in = rows(op.in);
  const int size = width(op.in);
  const NormVectors norm = vectors(op.norm);
  for_row_blocks(op.in, [&](int first, int end, int thread) {
    float* current = scratch_[thread].rows()[0];
    float* previous = scratch_[thread].rows()[1];
    if (step_->rows[first].position > 0) kernels_.normalize(in[first - 1], norm, previous, size);
    for (int row = first; row < end; ++row, std::swap(current, previous)) {
      const StepRow& token = step_->rows[row];
      float* state = slots_.part(token.slot, op.state);
      kernels_.normalize(in[row], norm, current, size);
      const float* before = token.position == 0 ? state : previous;
      const auto gained = [&](const float* values, int scratch) -> const float* {
        if (!op.gain) return values;
        float* result = scratch_[thread].rows()[scratch];
        kernels_.multiply(values, vector(op.gain), result, size);
        return result;
      };
      const float* from = gained(current, 2);
      const float* to = gained(before, 3);
      for (const auto& [amount, out] : op.mixes) {
        kernels_.map(Map::Function::Mix, Activation::None, from, to, vector(amount), rows(out)[row],
                     size);
      }
      if (token.length == 1) {
        std::copy_n(current, size, state);
      } else if (token.position == 0) {
        kernels_.normalize(in[row + token.length - 1], norm, state, size);
      }
    }
  });
}

void Forward::apply(const Wkv7& op) {
  for_heads(op.state, [&](int first, int channel, float* state, int thread) {
    const auto at = [&](BufferId id) { return id ? rows(id).from(first, channel) : Rows{}; };
    kernels_.wkv7({.length = step_->rows[first].length,
                   .head_size = program_[op.state].head_size,
                   .receptance = at(op.receptance),
                   .key = at(op.key),
                   .value = at(op.value),
                   .decay = at(op.decay.in),
                   .rate = at(op.rate.in),
                   .value_mix = at(op.value_mix.in),
                   .first_value = at(op.first_value),
                   .gate = at(op.gate),
                   .out = at(op.out),
                   .decay_bias = vector(op.decay.bias, channel),
                   .rate_bias = vector(op.rate.bias, channel),
                   .value_bias = vector(op.value_mix.bias, channel),
                   .removal_scale = vector(op.removal_scale, channel),
                   .key_rate = vector(op.key_rate, channel),
                   .bonus = vector(op.bonus, channel),
                   .norm = vectors(op.norm, channel),
                   .state = state,
                   .scratch = scratch_[thread].rows()});
  });
}

}  // namespace godwit::cpu
