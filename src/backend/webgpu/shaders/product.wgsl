// What the kernels of products share. One dispatch serves up to eight of them.

#include activation
#include layout

// As ProductLayout. Places and strides of rows are in quads.
struct Product {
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

fn product_of(block: u32) -> Product {
  var index = 0u;
#repeat n 7
  index += u32(p.products[$n + 1].first_group <= block);
#end
  return p.products[index];
}

// sums + w · x, with a column of `w` for each input.
fn multiply_add(w: mat4x4f, x: vec4f, sums: vec4f) -> vec4f {
  return fma(w[3], x.wwww, fma(w[2], x.zzzz, fma(w[1], x.yyyy, fma(w[0], x.xxxx, sums))));
}

fn finish(product: Product, row: u32, quad: u32, sums: vec4f) {
  if row >= step.counts[p.row_set] || quad * 4 >= product.outputs { return; }
  let place = product.result + row * product.result_stride + quad;
  var value = activate(product.activation, sums);
  if product.accumulate != 0 { value += result(0, place); }
  set_result(0, place, trim(value, quad, product.outputs));
}
