// A run's first row both reads the state and replaces it, so no other thread touches it.

fn run(group: vec3u) {
  let row = group.y;
  let quad = column_of(group);
  if row >= step.counts[TOKENS] || quad * 4 >= p.width { return; }
  let entry = step.entries[row];
  if entry.position > 0 {
    set_result(row, quad, source(row - 1, quad));
    return;
  }
  set_result(row, quad, state(entry.slot, quad));
  set_state(entry.slot, quad, source(row + entry.length - 1, quad));
}
