// What the recurrences on matrices share. A workgroup walks one head of one run, from p.first_position
// up to p.end_position. Thread `n` keeps the state's column for value `n` in registers,
// and tells the others of key `n`.

#include state

// By key. Those past the head's size are zero.
var<workgroup> keyed: array<vec4f, 4 * QUADS>;
var<workgroup> removals: array<f32, 4 * QUADS>;
var<private> column: array<vec4f, QUADS>;

struct Walk {
  slot: u32,
  channel: u32,
  quad: u32,   // The first of the thread's column.
  live: bool,  // Threads past the head's size only take part in barriers.
}

// The first row and the end, with none between if there is nothing to do.
fn rows_of(group: vec3u) -> vec2u {
  let start = step.entries[group.y].run_start;
  let length = select(0, step.entries[start].length, group.y < step.counts[RUNS]);
  return start + vec2u(p.first_position, min(length, p.end_position));
}

fn walk_of(group: vec3u, row: u32) -> Walk {
  let own = min(t.index, HEAD - 1);
  return Walk(step.entries[row].slot, group.x * HEAD + own, group.x * QUADS * HEAD + own,
              t.index < HEAD);
}

fn load_column(walk: Walk) {
  if !walk.live && t.index < 4 * QUADS {
    keyed[t.index] = vec4f();
    removals[t.index] = 0.0;
  }
#unroll q QUADS
  column[$q] = load_state(walk.slot, walk.quad + $q * HEAD);
#end
}

fn store_column(walk: Walk) {
  if !walk.live { return; }
#unroll q QUADS
  store_state(walk.slot, walk.quad + $q * HEAD, column[$q]);
#end
}

// Column `n` holds component `n` of four keys' entries.
fn keyed_quad(q: u32) -> mat4x4f {
  return transpose(mat4x4f(keyed[4 * q], keyed[4 * q + 1], keyed[4 * q + 2], keyed[4 * q + 3]));
}

// `keyed` holds decay, key, bonus and receptance.
fn advance6(v: f32) -> f32 {
  var read = vec4f();
#unroll q QUADS
  let by_key = keyed_quad($q);
  let written = by_key[1] * v;
  read += by_key[3] * (column[$q] + by_key[2] * written);
  column[$q] = by_key[0] * column[$q] + written;
#end
  return dot(read, vec4f(1));
}

// `keyed` holds decay, key, removal * rate and receptance. Removals are still to be scaled by `gain`.
fn advance7(v: f32, gain: f32) -> f32 {
  var along = vec4f();
#unroll q QUADS
  let at = 4 * $q;
  along += vec4f(removals[at], removals[at + 1], removals[at + 2], removals[at + 3]) * column[$q];
#end
  let removed = -(dot(along, vec4f(1)) * gain) * gain;
  var read = vec4f();
#unroll q QUADS
  let by_key = keyed_quad($q);
  column[$q] = by_key[0] * column[$q] + (by_key[1] * v + by_key[2] * removed);
  read += by_key[3] * column[$q];
#end
  return dot(read, vec4f(1));
}
