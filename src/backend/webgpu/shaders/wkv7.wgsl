// The whole of Wkv7.

#include activation
#include head
#include sum

struct Token {
  r: f32,
  k: f32,
  v: f32,
  gates: vec3f,  // Decay, rate and value mix, before their biases.
  first_value: f32,
  gate: f32,
}

fn token_at(row: u32, c: u32) -> Token {
  return Token(receptance(row, c), key(row, c), value(row, c),
               vec3f(decay(row, c), rate(row, c), value_mix(row, c)), first_value(row, c),
               gate(row, c));
}

fn run(group: vec3u) {
  let rows = rows_of(group);
  if rows.x >= rows.y { return; }
  let walk = walk_of(group, rows.x);
  let c = walk.channel;
  var next = token_at(rows.x, c);
  load_column(walk);
  let biases = vec3f(decay_bias(0, c), rate_bias(0, c), value_bias(0, c));
  let scales = vec3f(removal_scale(0, c), key_rate(0, c), bonus(0, c));
  let norm = vec2f(weight(0, c), bias(0, c));

  for (var row = rows.x; row < rows.y; row++) {
    let now = next;
    next = token_at(min(row + 1, rows.y - 1), c);

    let gates = sigmoid(vec4f(now.gates + biases, 0));
    let kept = exact_exp(vec4f(p.decay_scale * gates.x)).x;
    let removal = now.k * scales.x;
    let k = now.k * (1 + (gates.y - 1) * scales.y);
    let v = select(now.v + (now.first_value - now.v) * gates.z, now.v, p.first_layer != 0);
    if walk.live {
      removals[t.index] = removal;
      keyed[t.index] = vec4f(kept, k, removal * gates.y, now.r);
    }
    let sums = sum(select(vec2f(), vec2f(removal * removal, now.r * k * scales.z), walk.live));

    let read = advance7(v, inverse_length(sums.xxxx).x);
    let deviation = read - sum(vec2f(select(0.0, read, walk.live))).x / f32(HEAD);
    let variance = sum(vec2f(select(0.0, deviation * deviation, walk.live))).x / f32(HEAD);
    let normed = deviation * inverseSqrt(variance + p.epsilon) * norm.x + norm.y;
    if walk.live {
      set_result(row, c, (normed + sums.y * v) * now.gate);
      if p.first_layer != 0 { set_first_value(row, c, v); }
    }
  }
  store_column(walk);
}
