// Reads matrices in chunks of eight values of a row: fetch0 from the buffer `weights0`, and so on.
// Fetching is separate from dequantising, so that a kernel can have many loads in flight.

#include layout

#if BITS
struct Chunk {
  codes: vec2u,  // Four in each word.
  scale: f32,
  offset: f32,
}

#if BOOK
var<workgroup> levels: array<f32, 16>;
#end

#declare b BUFFERS
fn word_at$b(place: u32) -> u32 {
#if BYTES
  return weights$b[place / 8][place / 4 % 2];
#else
  return weights$b[place / 4];
#end
}

// A block's fp16 number, times its group's factor.
fn coefficient$b(blocks: u32, groups: u32, chunk: u32) -> f32 {
  let place = blocks + chunk / (BLOCK / 8) * 2;
  let number = unpack2x16float(word_at$b(place) >> (place % 4 * 8)).x;
#if GROUP
  let factor = groups + chunk / (GROUP / 8);
  return number * f32(bitcast<i32>(word_at$b(factor) << (24 - factor % 4 * 8)) >> 24);
#else
  return number;
#end
}

fn fetch$b(m: Matrix, row: u32, chunk: u32) -> Chunk {
  let start = m.start + row * m.pitch;
  let place = start + chunk * BITS;
  var fetched: Chunk;
#if BYTES
  fetched.codes = weights$b[place / 8];
#else
#if NIBBLES
  fetched.codes = vec2u(word_at$b(place)) >> vec2u(0, 16);
#else
  let shift = place % 4 * 8;
  let next = word_at$b(place + 4);
  let low = (word_at$b(place) >> shift) | ((next << 1) << (31 - shift));
  fetched.codes = vec2u(low, (low >> (4 * BITS)) | ((next >> shift) << (32 - 4 * BITS)));
#end
#end
  fetched.scale = coefficient$b(start + m.scales, start + m.factors, chunk);
#if OFFSETS
  fetched.offset = coefficient$b(start + m.offsets, start + m.offset_factors, chunk);
#end
  return fetched;
}
#end

fn dequantise(chunk: Chunk, half: u32) -> vec4f {
  let word = select(chunk.codes.x, chunk.codes.y, half == 1);
  let codes = (vec4u(word) >> (vec4u(0, 1, 2, 3) * BITS)) & vec4u((1u << BITS) - 1);
#if BOOK
  let level = vec4f(levels[codes.x], levels[codes.y], levels[codes.z], levels[codes.w]);
#else
  // Placing a code in the mantissa of 2^23 is quicker than a conversion.
  let level = bitcast<vec4f>(codes | vec4u(0x4B000000)) - f32(0x800000 + ZERO);
#end
#if OFFSETS
  return level * chunk.scale + chunk.offset;
#else
  return level * chunk.scale;
#end
}
#else
#if HALVES
alias Chunk = vec4u;

#declare b BUFFERS
fn fetch$b(m: Matrix, row: u32, chunk: u32) -> Chunk {
  return weights$b[(m.start + row * m.pitch) / 16 + chunk];
}
#end

fn dequantise(chunk: Chunk, half: u32) -> vec4f {
  let words = select(chunk.xy, chunk.zw, half == 1);
  return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}
#else
alias Chunk = mat2x4f;

#declare b BUFFERS
fn fetch$b(m: Matrix, row: u32, chunk: u32) -> Chunk {
  let place = (m.start + row * m.pitch) / 16 + 2 * chunk;
  return Chunk(bitcast<vec4f>(weights$b[place]), bitcast<vec4f>(weights$b[place + 1]));
}
#end

fn dequantise(chunk: Chunk, half: u32) -> vec4f { return select(chunk[0], chunk[1], half == 1); }
#end
#end

// The whole workgroup calls this before it dequantises anything.
fn load_code_book() {
#if BOOK
  if t.index < 16 { levels[t.index] = p.book[t.index / 4][t.index % 4]; }
  workgroupBarrier();
#end
}
