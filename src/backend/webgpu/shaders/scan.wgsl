// Scan7, or else Scan6.

#include head

fn run(group: vec3u) {
  let rows = rows_of(group);
  if rows.x >= rows.y { return; }
  let walk = walk_of(group, rows.x);
  let c = walk.channel;
  load_column(walk);
  for (var row = rows.x; row < rows.y; row++) {
    if walk.live {
#if SEVEN
      removals[t.index] = removal(row, c);
      let third = removal(row, c) * rate(row, c);
#else
      let third = bonus(0, c);
#end
      keyed[t.index] = vec4f(decay(row, c), key(row, c), third, receptance(row, c));
    }
    workgroupBarrier();
#if SEVEN
    let read = advance7(value(row, c), 1.0);
#else
    let read = advance6(value(row, c));
#end
    if walk.live { set_result(row, c, read); }
    workgroupBarrier();
  }
  store_column(walk);
}
