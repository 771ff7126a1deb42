// Matches MatrixLayout. Offsets are in bytes.
struct Matrix {
  start: u32,
  pitch: u32,
  rows: u32,
  chunks: u32,
  scales: u32,
  offsets: u32,
  factors: u32,
  offset_factors: u32,
}
