// Each of a row's PARTS workgroups computes the whole row's mean and variance, and writes one quad
// per thread. It also normalises a second row: the previous one or, in a run's first row, the
// run's last, which becomes the state.

#include sum

fn run(group: vec3u) {
  let row = group.y;
  if row >= step.counts[TOKENS] { return; }
  let entry = step.entries[row];
  let other = select(row - 1, row + entry.length - 1, entry.position == 0);
  let last_quad = (p.width - 1) / 4;

  // These loads are issued before the reductions, which hide their latency.
  let quad = min(column_of(group), last_quad);
  let pair = mat2x4f(source(row, quad), source(other, quad));
  let carried = state(entry.slot, quad);
  let scale = weight(0, quad);
  let offset = bias(0, quad);
  let factor = gain(0, quad);
  var amounts: array<vec4f, MIXES>;
#repeat n MIXES
  amounts[$n] = amount$n(0, quad);
#end

  var values: array<mat2x4f, PARTS>;
  var own = vec2f();
#unroll n PARTS
  let at = $n * THREADS + t.index;
  values[$n] = mat2x4f(trim(source(row, min(at, last_quad)), at, p.width),
                       trim(source(other, min(at, last_quad)), at, p.width));
  own += vec4f(1) * values[$n];
#end
  let mean = sum(own) / f32(p.width);
  own = vec2f();
#unroll n PARTS
  let x = trim(values[$n][0] - mean.x, $n * THREADS + t.index, p.width);
  let y = trim(values[$n][1] - mean.y, $n * THREADS + t.index, p.width);
  own += vec2f(dot(x, x), dot(y, y));
#end
  let scales = inverseSqrt(sum(own) / f32(p.width) + p.epsilon);
  if column_of(group) > last_quad { return; }

  let current = trim((pair[0] - mean.x) * scales.x * scale + offset, quad, p.width);
  var previous = trim((pair[1] - mean.y) * scales.y * scale + offset, quad, p.width);
  if entry.position == 0 {
    set_state(entry.slot, quad, previous);
    previous = carried;
  }
#repeat n MIXES
  set_mixed$n(row, quad, (current + (previous - current) * amounts[$n]) * factor);
#end
}
