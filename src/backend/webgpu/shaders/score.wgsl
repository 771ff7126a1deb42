// Copies a row of logits, or with SOFTMAX, its probabilities.

#include logits

fn bits_of(i: u32) -> u32 { return given_bits(i); }

fn run(group: vec3u) {
  begin(commands.first_score + group.x);
#if SOFTMAX
  let best = likeliest().order;
  let total = total_weight(value_of(best));
#end
  for (var i = t.index; i < p.vocabulary; i += THREADS) {
#if SOFTMAX
    let share = weigh(logit(i), value_of(best), 1) / total;
    set_result(0, command.result + i, select(NOT_A_NUMBER, bitcast<u32>(share), is_finite(best)));
#else
    set_result(0, command.result + i, bits_of(i));
#end
  }
}
