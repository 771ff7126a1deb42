var<workgroup> terms: array<vec2f, THREADS>;

// Two sums over the workgroup, always in the same order. It is also a barrier.
fn sum(value: vec2f) -> vec2f {
#if SUBGROUPS
  let parts = t.subgroups;
  let part = subgroupAdd(value);
  if t.lane == 0 { terms[t.subgroup] = part; }
#else
  const parts = 16u;
  terms[t.index] = value;
  workgroupBarrier();
  if t.index < parts {
    var part = value;
    for (var n = t.index + parts; n < THREADS; n += parts) { part += terms[n]; }
    terms[t.index] = part;
  }
#end
  workgroupBarrier();
  var total = vec2f();
  for (var n = 0u; n < parts; n++) { total += terms[n]; }
  workgroupBarrier();
  return total;
}
