// Normalize, or else GroupSum. A workgroup takes one group of one row.

#include sum

fn run(group: vec3u) {
  let row = group.y;
  if row >= step.counts[p.row_set] { return; }
  let first = group.x * p.size + t.index;
  let end = (group.x + 1) * p.size;
  var own = 0.0;
  for (var i = first; i < end; i += THREADS) { own += source(row, i); }
  let total = sum(vec2f(own)).x;
#if NORMALIZE
  let mean = total / f32(p.size);
  own = 0.0;
  for (var i = first; i < end; i += THREADS) {
    let deviation = source(row, i) - mean;
    own += deviation * deviation;
  }
  let gain = inverseSqrt(sum(vec2f(own)).x / f32(p.size) + p.epsilon);
  for (var i = first; i < end; i += THREADS) {
    set_result(row, i, (source(row, i) - mean) * gain * weight(0, i) + bias(0, i));
  }
#else
  for (var i = first; i < end; i += THREADS) { set_result(row, i, total); }
#end
}
