// Scan7, or else Scan6.

#include head

fn run(group: vec3u) {
  let rows = rows_of(group);
  if rows.x >= rows.y { return; }
  let walk = walk_of(group, rows.x);
  let c = walk.channel;
  load_column(walk);
  for (var first = rows.x; first < rows.y; first += STAGED) {
#unroll n STAGED
    let row = min(first + $n, rows.y - 1);
#if SEVEN
    let to_remove = removal(row, c);
    let third = to_remove * rate(row, c);
#else
    let to_remove = 0.0;
    let third = bonus(0, c);
#end
    stage($n, vec4f(decay(row, c), key(row, c), third, receptance(row, c)), to_remove, value(row, c));
#end
    workgroupBarrier();
    for (var n = 0u; n < min(STAGED, rows.y - first); n++) {
#if SEVEN
      let read = advance7(n, passing[n][walk.own], 1.0);
#else
      let read = advance6(n, passing[n][walk.own]);
#end
      if walk.live { set_result(first + n, c, read); }
    }
    workgroupBarrier();
  }
  store_column(walk);
}
