// Precedes every kernel, which defines run(). Browsers treat a whole struct as non-uniform if one
// member is, so the workgroup id is passed separately.
//
// Kernels clear their own workgroup memory, since some drivers fail to.

struct Thread {
  @builtin(local_invocation_index) index: u32,
#if SUBGROUPS
  @builtin(subgroup_id) subgroup: u32,
  @builtin(num_subgroups) subgroups: u32,
  @builtin(subgroup_invocation_id) lane: u32,
#end
}

var<private> t: Thread;

@compute @workgroup_size(THREADS)
fn main(thread: Thread, @builtin(workgroup_id) group: vec3u) {
  t = thread;
  run(group);
}

// Entry `n` describes the step's n-th token, and also its n-th run and its n-th output.
struct StepEntry {
  token: i32,
  slot: u32,
  position: u32,
  length: u32,
  run_start: u32,
  output_source: u32,
}

struct Step {
  counts: array<u32, 3>,  // By RowSet.
  entries: array<StepEntry>,
}

const TOKENS = 0u;
const OUTPUTS = 1u;
const RUNS = 2u;

// The element of a row that a thread works on, in kernels that give each thread one.
fn column_of(group: vec3u) -> u32 { return group.x * THREADS + t.index; }

// Rows are padded with zeros, which matmuls read, so a quad past the width must stay zero.
fn trim(value: vec4f, quad: u32, width: u32) -> vec4f {
  return select(vec4f(), value, quad * 4 + vec4u(0, 1, 2, 3) < vec4u(width));
}
