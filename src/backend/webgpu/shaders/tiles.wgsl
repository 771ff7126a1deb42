// Reads a chunk of each of a tile's four outputs, with one set of functions for each of the buffers
// `weights0` and so on. unscaled() gives four inputs, with a column for each output.

#include codes
#include layout

#declare b BUFFERS
#if BITS$b
struct Tile$b {
  words: vec4u,
  next: vec4u,
  scales: vec4u,
  offsets: vec4u,
  factors: u32,
  offset_factors: u32,
}

fn fetch_tile$b(m: Matrix, tile: u32, chunk: u32) -> Tile$b {
  let start = m.start / 16 + min(tile, (m.rows - 1) / 4) * (m.pitch / 4);
  let block = chunk / (BLOCK$b / 8) * 2;
  var fetched: Tile$b;
  fetched.words = weights$b[start + chunk * BITS$b / 4];
  if BITS$b != 4 { fetched.next = weights$b[start + chunk * BITS$b / 4 + 1]; }
  fetched.scales = weights$b[start + (m.scales + block) / 4];
#if OFFSETS$b
  fetched.offsets = weights$b[start + (m.offsets + block) / 4];
#end
#if GROUP$b
  let factor = m.factors + chunk / (GROUP$b / 8);
  fetched.factors = weights$b[start + factor / 4][factor % 4];
#if OFFSETS$b
  let offset_factor = m.offset_factors + chunk / (GROUP$b / 8);
  fetched.offset_factors = weights$b[start + offset_factor / 4][offset_factor % 4];
#end
#end
  return fetched;
}

fn unscaled$b(tile: Tile$b, chunk: u32, half: u32) -> mat4x4f {
  var columns: mat4x4f;
#repeat o 4
  let codes = split_codes(tile.words[$o], tile.next[$o], chunk * BITS$b, BITS$b);
  columns[$o] = levels$b(select(codes.x, codes.y, half == 1));
#end
  return columns;
}

// The scales or the offsets. `halves` holds those of two blocks.
fn coefficients$b(halves: vec4u, factors: u32, section: u32, chunk: u32) -> vec4f {
  let second = (section / 2 + chunk / (BLOCK$b / 8)) % 2 == 1;
  let numbers = four_halves(select(halves.xy, halves.zw, second));
#if GROUP$b
  return numbers * signed_bytes(factors);
#else
  return numbers;
#end
}
#else
#if HALVES$b
alias Tile$b = array<vec4u, 4>;
#else
alias Tile$b = array<array<vec4u, 2>, 4>;
#end

fn fetch_tile$b(m: Matrix, tile: u32, chunk: u32) -> Tile$b {
  var fetched: Tile$b;
#repeat o 4
  let start = (m.start + min(4 * tile + $o, m.rows - 1) * m.pitch) / 16;
#if HALVES$b
  fetched[$o] = weights$b[start + chunk];
#else
  fetched[$o] = array(weights$b[start + 2 * chunk], weights$b[start + 2 * chunk + 1]);
#end
#end
  return fetched;
}

fn unscaled$b(tile: Tile$b, chunk: u32, half: u32) -> mat4x4f {
  var columns: mat4x4f;
#repeat o 4
#if HALVES$b
  columns[$o] = four_halves(select(tile[$o].xy, tile[$o].zw, half == 1));
#else
  columns[$o] = bitcast<vec4f>(select(tile[$o][0], tile[$o][1], half == 1));
#end
#end
  return columns;
}
#end
#end
