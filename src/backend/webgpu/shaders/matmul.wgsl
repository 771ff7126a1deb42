// What the GEMV and GEMM kernels share. One dispatch serves up to eight matmuls.

#include activation
#include layout

// Matches MatMulLayout. Offsets and strides of rows are in quads.
struct MatMul {
  @align(16) matrix: Matrix,
  buffer: u32,
  source: u32,
  source_stride: u32,
  result: u32,
  result_stride: u32,
  outputs: u32,
  activation: u32,
  accumulate: u32,
  @size(16) first_group: u32,
}

fn matmul_of(block: u32) -> MatMul {
  var index = 0u;
#repeat n 7
  index += u32(p.matmuls[$n + 1].first_group <= block);
#end
  return p.matmuls[index];
}

// sums + w · x, with a column of `w` for each input.
fn multiply_add(w: mat4x4f, x: vec4f, sums: vec4f) -> vec4f {
  return fma(w[3], x.wwww, fma(w[2], x.zzzz, fma(w[1], x.yyyy, fma(w[0], x.xxxx, sums))));
}

fn finish(matmul: MatMul, row: u32, quad: u32, sums: vec4f) {
  if row >= step.counts[p.row_set] || quad * 4 >= matmul.outputs { return; }
  let place = matmul.result + row * matmul.result_stride + quad;
  var value = activate(matmul.activation, sums);
  if matmul.accumulate != 0 { value += result(0, place); }
  set_result(0, place, trim(value, quad, matmul.outputs));
}
