#include "engine/pass.hpp"

namespace godwit {
namespace {

/// Takes a step's output in the order in which it was asked for.
class OutputReader {
 public:
  OutputReader(JobOutput output, std::size_t row_size)
      : output_(std::move(output)), row_size_(row_size) {}

  ScoredToken probe(TokenId token, int alternatives) {
    const auto first = output_.alternatives.begin() + alternatives_;
    alternatives_ += alternatives;
    return {token, output_.log_probs[probes_++], {first, first + alternatives}};
  }
  std::span<const float> row() {
    return std::span(output_.scores).subspan(rows_++ * row_size_, row_size_);
  }
  std::pair<TokenId, float> draw() {
    const std::size_t draw = draws_++;
    return {output_.tokens[draw], output_.shares[draw]};
  }

 private:
  JobOutput output_;
  std::size_t row_size_;
  std::size_t probes_ = 0, rows_ = 0, draws_ = 0;
  std::ptrdiff_t alternatives_ = 0;
};

}  // namespace

Pass::Pass(Runtime& runtime, const Tracks& tracks, const StepBudget& budget, bool look_ahead)
    : runtime_(runtime) {
  for (plan(tracks, budget, look_ahead); !runs_.empty() && !job_;) {
    try {
      job_ = runtime_.begin(runs_);
    } catch (const NoRoomForStep&) {
      // The request that asks the most of the step fails, or of equals the newest. The rest go on.
      const auto size = [](const Part& part) { return part.tokens + part.outputs; };
      std::ranges::max_element(parts_.rbegin(), parts_.rend(), {}, size)
          ->track->task()
          .fail(std::current_exception());
      plan(tracks, budget, look_ahead);
    }
  }
  for (const Part& part : parts_) {
    Seat& seat = part.track->seat;
    const auto unread =
        std::ssize(part.track->task().prompt()) - static_cast<std::int64_t>(seat.position);
    prompt_tokens_ += std::clamp<std::int64_t>(unread, 0, part.tokens);
    seat.position += part.tokens;
    seat.logits = nullptr;
  }
}

void Pass::plan(const Tracks& tracks, const StepBudget& budget, bool look_ahead) {
  runs_.clear();
  parts_.clear();
  outputs_ = 0;
  std::vector<Demand> demands;
  demands.reserve(tracks.size());
  for (const std::shared_ptr<Track>& track : tracks) demands.push_back(track->demand(look_ahead));
  const std::vector<int> shares = plan_step(demands, budget);

  for (const bool single : {true, false}) {
    for (std::size_t i = 0; i < tracks.size(); ++i) {
      if (shares[i] > 0 && (shares[i] == 1) == single)
        add_run(tracks[i], shares[i], demands[i].all_logits);
    }
  }
}

void Pass::add_run(const std::shared_ptr<Track>& track, int tokens, bool all_logits) {
  const std::span unread = track->tokens().subspan(track->seat.position);
  const bool last = std::ssize(unread) <= tokens;
  const int outputs = all_logits ? tokens : (last && track->needs_logits() ? 1 : 0);
  runs_.push_back({track->seat.slot, unread.empty() ? unread : unread.first(tokens), outputs});
  parts_.push_back({track, tokens, outputs_, outputs});
  outputs_ += outputs;
}

void Pass::await_guides(GuideWorkers& workers, Clock::time_point deadline) const {
  for (const Part& part : parts_) {
    const Guide* guide = part.track->pending_guide();
    if (guide != nullptr && part.outputs > 0) workers.wait(*guide, deadline);
  }
}

void Pass::ask(Part& part, Readout& readout) {
  Track& track = *part.track;
  if (track.over() || !track.seat.placed || part.outputs == 0) return;
  const std::size_t probes_before = readout.probes.size();
  part.first_probed = track.skippable() + 1;
  track.add_probes(readout, part.first_output, part.outputs);
  part.probes = static_cast<int>(readout.probes.size() - probes_before);

  if (track.order().embedding && !track.needs_logits()) {
    part.pooled_rows = part.outputs;
    for (int i = 0; i < part.outputs; ++i) readout.score_rows.push_back(part.first_output + i);
  }
  if (track.seat.position != track.tokens().size() || !track.needs_logits()) return;

  const int last = part.first_output + part.outputs - 1;
  part.draws = track.can_draw();
  if (part.draws) track.add_draw(readout, last);
  // Those of a prompt serve its other answers, and the same prompt again.
  if (!part.draws || track.drawn() == 0) {
    track.seat.logits = part.kept = std::make_shared<std::vector<float>>();
    readout.score_rows.push_back(last);
  }
}

bool Pass::finish(const Tracks& tracks, Readout& readout) {
  readout.clear();
  for (Part& part : parts_) ask(part, readout);
  for (const std::shared_ptr<Track>& track : tracks) {
    const AwaitedLogits& logits = track->seat.logits;
    if (!logits || logits->empty() || !track->can_draw() || track->paused()) continue;
    track->add_draw(readout, outputs_ + static_cast<int>(readout.supplied.size()));
    readout.supplied.push_back(logits);
    parts_.push_back({.track = track, .reads = false, .draws = true});
  }
  if (parts_.empty()) return false;

  if (!job_) job_ = runtime_.begin({});
  readout.scores = readout.score_rows.empty() ? Scores::None : Scores::Logits;
  job_->finish(readout);
  for (const Part& part : parts_) ++part.track->unrecorded;
  return true;
}

void Pass::remember(Seating& seating) const {
  for (const Part& part : parts_) {
    Track& track = *part.track;
    const Seat& seat = track.seat;
    if (part.reads && seat.placed && seat.position <= track.task().prompt().size() &&
        seat.cuts.contains(seat.position))
      track.task().guard([&] { seating.remember(track); });
  }
}

int Pass::record() {
  OutputReader output(job_->back(), runtime_.program().vocabulary_size());
  job_.reset();
  int drawn = 0;
  for (const Part& part : parts_) {
    Track& track = *part.track;
    --track.unrecorded;
    // All is read out, also for a track that is over: what follows it belongs to others.
    const auto give = [&](const auto& action) {
      if (!track.over()) track.task().guard(action);
    };
    const std::optional<int> alternatives = track.order().alternatives;
    for (int i = 0; i < part.probes; ++i) {
      ScoredToken token =
          output.probe(track.tokens()[part.first_probed + i], alternatives.value_or(0));
      give([&] { track.take_score(std::move(token)); });
    }
    for (int i = 0; i < part.pooled_rows; ++i) track.take_row(output.row());
    if (part.kept) {
      const std::span row = output.row();
      part.kept->assign(row.begin(), row.end());
    }
    if (!part.draws) continue;
    const std::pair draw = output.draw();
    ScoredToken token =
        alternatives ? output.probe(draw.first, *alternatives) : ScoredToken{draw.first};
    give([&] {
      track.take_token(std::move(token), draw.second);
      ++drawn;
    });
  }
  return drawn;
}

}  // namespace godwit
