// What the recurrences with matrix states share. A workgroup scans one head of one run, from
// p.first_position up to p.end_position. Thread `n` keeps the state's column for value `n` in
// registers, and publishes key `n` in workgroup memory. It stages STAGED tokens at a time, to
// amortise memory latency and barriers.

#include state

// By token and channel. Those past the head's size are zero.
var<workgroup> keyed: array<array<vec4f, 4 * QUADS>, STAGED>;
var<workgroup> removals: array<array<f32, 4 * QUADS>, STAGED>;
// First a token's values, and then what it reads from the state.
var<workgroup> passing: array<array<f32, 4 * QUADS>, STAGED>;
var<private> column: array<vec4f, QUADS>;
var<private> last_read: f32;

struct Walk {
  slot: u32,
  own: u32,  // Within the head.
  channel: u32,
  quad: u32,   // The first of the thread's column.
  live: bool,  // Threads past the head's size only take part in barriers.
}

// The range of rows to scan, which is empty if there is nothing to do.
fn rows_of(group: vec3u) -> vec2u {
  let start = step.entries[group.y].run_start;
  let length = select(0, step.entries[start].length, group.y < step.counts[RUNS]);
  return start + vec2u(p.first_position, min(length, p.end_position));
}

fn walk_of(group: vec3u, row: u32) -> Walk {
  let own = min(t.index, HEAD - 1);
  return Walk(step.entries[row].slot, own, group.x * HEAD + own, group.x * QUADS * HEAD + own,
              t.index < HEAD);
}

fn load_column(walk: Walk) {
#unroll q QUADS
  column[$q] = load_state(walk.slot, walk.quad + $q * HEAD);
#end
}

// Stochastic rounding: rounding to nearest would undo any decay of less than half an ulp, token
// after token. The noise is a hash of the token's output, so it is unbiased and deterministic.
fn store_column(walk: Walk) {
  if !walk.live { return; }
  let stirred = bitcast<u32>(last_read) * 0x2C1B3C6Du;
  let nudge = ((stirred ^ (stirred >> 13)) * 0x297A2D39u) >> 19;
#unroll q QUADS
  store_state(walk.slot, walk.quad + $q * HEAD, column[$q], nudge);
#end
}

fn stage(n: u32, by_key: vec4f, to_remove: f32, v: f32) {
  if t.index >= 4 * QUADS { return; }
  keyed[n][t.index] = select(vec4f(), by_key, t.index < HEAD);
  removals[n][t.index] = select(0.0, to_remove, t.index < HEAD);
  passing[n][t.index] = select(0.0, v, t.index < HEAD);
}

// Column `c` holds component `c` of four keys' entries.
fn keyed_quad(n: u32, q: u32) -> mat4x4f {
  return transpose(
      mat4x4f(keyed[n][4 * q], keyed[n][4 * q + 1], keyed[n][4 * q + 2], keyed[n][4 * q + 3]));
}

fn removal_quad(n: u32, q: u32) -> vec4f {
  return vec4f(removals[n][4 * q], removals[n][4 * q + 1], removals[n][4 * q + 2],
               removals[n][4 * q + 3]);
}

// `keyed` holds decay, key, bonus and receptance.
fn advance6(n: u32, v: f32) -> f32 {
  var read = vec4f();
#unroll q QUADS
  let by_key = keyed_quad(n, $q);
  let written = by_key[1] * v;
  read = fma(by_key[3], fma(by_key[2], written, column[$q]), read);
  column[$q] = fma(by_key[0], column[$q], written);
#end
  last_read = dot(read, vec4f(1));
  return last_read;
}

// `keyed` holds decay, key, removal * rate and receptance. Removals are still to be scaled by `gain`.
fn advance7(n: u32, v: f32, gain: f32) -> f32 {
  var along = vec4f();
#unroll q QUADS
  along = fma(removal_quad(n, $q), column[$q], along);
#end
  let removed = vec4f(-(dot(along, vec4f(1)) * gain) * gain);
  var read = vec4f();
#unroll q QUADS
  let by_key = keyed_quad(n, $q);
  column[$q] = fma(by_key[0], column[$q], fma(by_key[2], removed, by_key[1] * v));
  read = fma(by_key[3], column[$q], read);
#end
  last_read = dot(read, vec4f(1));
  return last_read;
}
