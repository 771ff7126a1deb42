// The whole of Wkv7. Sums over a head are taken by one thread for each staged token.

#include activation
#include head

var<workgroup> bonuses: array<array<f32, 4 * QUADS>, STAGED>;
// By token: the gain of its removal and its bonus; the mean and the gain of its norm.
var<workgroup> before: array<vec2f, STAGED>;
var<workgroup> after: array<vec2f, STAGED>;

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

fn sum_before(n: u32) -> vec2f {
  var squares = vec4f();
  var total = vec4f();
#unroll q QUADS
  squares = fma(removal_quad(n, $q), removal_quad(n, $q), squares);
  total += vec4f(bonuses[n][4 * $q], bonuses[n][4 * $q + 1], bonuses[n][4 * $q + 2],
                 bonuses[n][4 * $q + 3]);
#end
  return vec2f(inverse_length(vec4f(dot(squares, vec4f(1)))).x, dot(total, vec4f(1)));
}

fn passing_quad(n: u32, q: u32) -> vec4f {
  return vec4f(passing[n][4 * q], passing[n][4 * q + 1], passing[n][4 * q + 2], passing[n][4 * q + 3]);
}

fn sum_after(n: u32) -> vec2f {
  var total = vec4f();
#unroll q QUADS
  total += passing_quad(n, $q);
#end
  let mean = dot(total, vec4f(1)) / f32(HEAD);
  var squares = vec4f();
#unroll q QUADS
  let deviation = trim(passing_quad(n, $q) - mean, $q, HEAD);
  squares = fma(deviation, deviation, squares);
#end
  return vec2f(mean, inverseSqrt(dot(squares, vec4f(1)) / f32(HEAD) + p.epsilon));
}

fn run(group: vec3u) {
  let rows = rows_of(group);
  if rows.x >= rows.y { return; }
  let walk = walk_of(group, rows.x);
  let c = walk.channel;
  load_column(walk);
  let biases = vec3f(decay_bias(0, c), rate_bias(0, c), value_bias(0, c));
  let scales = vec3f(removal_scale(0, c), key_rate(0, c), bonus(0, c));
  let norm = vec2f(weight(0, c), bias(0, c));

  for (var first = rows.x; first < rows.y; first += STAGED) {
    let count = min(STAGED, rows.y - first);
    var tokens: array<Token, STAGED>;
#unroll n STAGED
    tokens[$n] = token_at(min(first + $n, rows.y - 1), c);
#end
#unroll n STAGED
    let now = tokens[$n];
    let gates = sigmoid(vec4f(now.gates + biases, 0));
    let kept = exact_exp(vec4f(p.decay_scale * gates.x)).x;
    let to_remove = now.k * scales.x;
    let k = now.k * (1 + (gates.y - 1) * scales.y);
    let v = select(now.v + (now.first_value - now.v) * gates.z, now.v, p.first_layer != 0);
    tokens[$n].v = v;
    stage($n, vec4f(kept, k, to_remove * gates.y, now.r), to_remove, v);
    if t.index < 4 * QUADS { bonuses[$n][t.index] = select(0.0, now.r * k * scales.z, walk.live); }
#end
    workgroupBarrier();
    if t.index < STAGED { before[t.index] = sum_before(t.index); }
    workgroupBarrier();

    for (var n = 0u; n < count; n++) {
      if walk.live { passing[n][walk.own] = advance7(n, passing[n][walk.own], before[n].x); }
    }
    workgroupBarrier();
    if t.index < STAGED { after[t.index] = sum_after(t.index); }
    workgroupBarrier();

#unroll n STAGED
    if walk.live && $n < count {
      let normed = (passing[$n][walk.own] - after[$n].x) * after[$n].y * norm.x + norm.y;
      set_result(first + $n, c, (normed + before[$n].y * tokens[$n].v) * tokens[$n].gate);
      if p.first_layer != 0 { set_first_value(first + $n, c, tokens[$n].v); }
    }
#end
  }
  store_column(walk);
}
