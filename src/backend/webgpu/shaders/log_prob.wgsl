#include logits

fn bits_of(i: u32) -> u32 { return given_bits(i); }

fn run(group: vec3u) {
  let c = begin(commands.first_query + group.x);
  var ranked = likeliest();
  let finite = is_finite(ranked.order);
  let peak = value_of(ranked.order);
  let log_total = log(total_weight(peak));

  if t.index == 0 {
    var token = command.token;
    if command.token_result >= 0 { token = bitcast<i32>(result(0, u32(command.token_result))); }
    let log_prob = bitcast<u32>(logit(u32(max(token, 0))) - peak - log_total);
    set_result(0, command.result, select(NOT_A_NUMBER, log_prob, finite && token >= 0));
  }
  for (var n = 0u; n < c.alternatives; n++) {
    if n > 0 { ranked = next_after(ranked); }
    if t.index == 0 {
      let log_prob = bitcast<u32>(value_of(ranked.order) - peak - log_total);
      set_result(0, command.result + 1 + 2 * n, select(n, ranked.token, finite));
      set_result(0, command.result + 2 + 2 * n, select(NOT_A_NUMBER, log_prob, finite));
    }
  }
}
