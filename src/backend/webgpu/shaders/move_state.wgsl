// WriteState, or else ReadState. A thread moves one quad of one run's state.

#include state

fn run(group: vec3u) {
  let run = group.y;
  let quad = column_of(group);
  if run >= step.counts[RUNS] || quad >= p.quads { return; }
  let slot = step.entries[step.entries[run].run_start].slot;

  // A vector is laid out as one head with a single value.
  let key_quads = (p.keys + 3) / 4;
  let head = quad / p.values / key_quads;
  let keys = quad / p.values % key_quads * 4 + vec4u(0, 1, 2, 3);
  let places = (head * p.keys + keys) * p.values + quad % p.values;
#if WRITE
  var value = vec4f();
#repeat n 4
  if keys[$n] < p.keys { value[$n] = plain(run, places[$n]); }
#end
  store_state(slot, quad, value, 0x1000u);
#else
  let value = load_state(slot, quad);
#repeat n 4
  if keys[$n] < p.keys { set_plain(run, places[$n], value[$n]); }
#end
#end
}
