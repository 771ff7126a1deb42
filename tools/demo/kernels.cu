// Forward and backward kernels for the three operations whose plain forms are in operations.py.
// Activations are bf16; parameters and arithmetic are fp32. A block has four warps.

constexpr int kWidth = 256;
constexpr int kHead = 64;
constexpr int kWarps = 4;
// The backward pass rewinds the state by dividing by decays, which are at least 0.545. Starting
// afresh from a saved state this often keeps the rounding error below that of bf16.
constexpr int kChunk = 16;
constexpr float kLogDecay = -0.60653066f;

// Two neighbouring channels, so that a warp spans a head.
struct alignas(8) Pair {
  float x, y;
  __device__ Pair() {}
  __device__ Pair(float both) : x(both), y(both) {}
  __device__ Pair(float first, float second) : x(first), y(second) {}
};
__device__ Pair operator+(Pair a, Pair b) { return {a.x + b.x, a.y + b.y}; }
__device__ Pair operator-(Pair a, Pair b) { return {a.x - b.x, a.y - b.y}; }
__device__ Pair operator*(Pair a, Pair b) { return {a.x * b.x, a.y * b.y}; }
__device__ void operator+=(Pair& a, Pair b) { a = a + b; }
__device__ Pair exponential(Pair a) { return {__expf(a.x), __expf(a.y)}; }
__device__ Pair inverse(Pair a) { return {__fdividef(1, a.x), __fdividef(1, a.y)}; }
__device__ Pair sigmoid(Pair a) { return inverse(1 + exponential(0 - a)); }
__device__ Pair relu(Pair a) { return {fmaxf(a.x, 0), fmaxf(a.y, 0)}; }

// A Pair in bf16.
struct Packed {
  unsigned bits;
  __device__ operator Pair() const {
    return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xffff0000)};
  }
  __device__ void operator=(Pair a) {
    bits = (__float_as_uint(a.x) + 0x8000) >> 16 | ((__float_as_uint(a.y) + 0x8000) & 0xffff0000);
  }
};
constexpr int kRow = kWidth / 2;  // Pairs in a token.

__device__ float sum_lanes(float x, int lanes) {
  for (int step = 1; step < lanes; step *= 2) x += __shfl_xor_sync(~0u, x, step);
  return x;
}
__device__ float sum_warp(Pair a) { return sum_lanes(a.x + a.y, 32); }
__device__ Pair sum_quad(Pair a) { return {sum_lanes(a.x, 4), sum_lanes(a.y, 4)}; }
__device__ void add_atomically(Pair& total, Pair a) {
  atomicAdd(&total.x, a.x);
  atomicAdd(&total.y, a.y);
}

// Layer normalisation of the 64 * N channels that a warp holds.
template <int N>
struct Norm {
  Pair unit[N];
  float scale;

  template <class T>
  __device__ Norm(const T* x, float epsilon) {
    Pair sum = 0, squares = 0;
    for (int i = 0; i < N; ++i) sum += unit[i] = x[32 * i];
    const float mean = sum_warp(sum) / (64 * N);
    for (Pair& u : unit) u = u - mean, squares += u * u;
    scale = rsqrtf(sum_warp(squares) / (64 * N) + epsilon);
    for (Pair& u : unit) u = u * scale;
  }

  // Turns the gradient of `unit` into that of the input.
  __device__ void backward(Pair* d) const {
    Pair sum = 0, along = 0;
    for (int i = 0; i < N; ++i) sum += d[i], along += d[i] * unit[i];
    const float mean = sum_warp(sum) / (64 * N), slope = sum_warp(along) / (64 * N);
    for (int i = 0; i < N; ++i) d[i] = (d[i] - mean - unit[i] * slope) * scale;
  }
};

// ---- squared_relu: a block takes kChunk rows of kWidth values.

extern "C" __global__ void squared_relu_forward(const Packed* __restrict__ x, Packed* out) {
  const int first = blockIdx.x * kChunk * kRow + threadIdx.x;
  for (int row = 0; row < kChunk; ++row) {
    const int i = first + row * kRow;
    out[i] = relu(x[i]) * x[i];
  }
}

extern "C" __global__ void squared_relu_backward(const Packed* __restrict__ x,
                                                 const Packed* __restrict__ d_out, Packed* d_x) {
  const int first = blockIdx.x * kChunk * kRow + threadIdx.x;
  for (int row = 0; row < kChunk; ++row) {
    const int i = first + row * kRow;
    d_x[i] = 2 * relu(x[i]) * d_out[i];
  }
}

// ---- norm_and_shift: a warp takes kChunk tokens.

extern "C" __global__ void norm_and_shift_forward(int time, const Packed* __restrict__ x,
                                                  const Pair* __restrict__ affine, Packed* out) {
  const int lane = threadIdx.x % 32, first = (blockIdx.x * kWarps + threadIdx.x / 32) * kChunk;
#pragma unroll 4
  for (int token = first; token < first + kChunk; ++token) {
    const Norm<4> norm(x + token * kRow + lane, 1e-5f);
    const bool last = (token + 1) % time == 0;  // It has no successor, so it clears token 0's half.
    for (int i = 0; i < 4; ++i) {
      const int c = 32 * i + lane;
      const Pair u = norm.unit[i] * affine[c] + affine[kRow + c];
      out[2 * token * kRow + c] = u;
      out[(2 * (token + 1 - last * time) + 1) * kRow + c] = last ? Pair(0) : u;
    }
  }
}

extern "C" __global__ void norm_and_shift_backward(int time, const Packed* __restrict__ x,
                                                   const Pair* __restrict__ affine,
                                                   const Packed* __restrict__ d_out, Packed* d_x,
                                                   Pair* d_affine) {
  const int lane = threadIdx.x % 32, first = (blockIdx.x * kWarps + threadIdx.x / 32) * kChunk;
  Pair d_weight[4] = {0, 0, 0, 0}, d_bias[4] = {0, 0, 0, 0}, d[4];
#pragma unroll 4
  for (int token = first; token < first + kChunk; ++token) {
    const Norm<4> norm(x + token * kRow + lane, 1e-5f);
    for (int i = 0; i < 4; ++i) {
      const int c = 32 * i + lane;
      Pair d_u = d_out[2 * token * kRow + c];
      if ((token + 1) % time != 0) d_u += d_out[(2 * token + 3) * kRow + c];
      d_weight[i] += d_u * norm.unit[i];
      d_bias[i] += d_u;
      d[i] = d_u * affine[c];
    }
    norm.backward(d);
    for (int i = 0; i < 4; ++i) d_x[token * kRow + 32 * i + lane] = d[i];
  }
  d_affine += first / (kWarps * kChunk) * 2 * kRow;  // Each block has its own, summed afterwards.
  for (int i = 0; i < 4; ++i) {
    add_atomically(d_affine[32 * i + lane], d_weight[i]);
    add_atomically(d_affine[kRow + 32 * i + lane], d_bias[i]);
  }
}

// ---- wkv: a block takes one head of one sequence. With S indexed [key, value]:
//
//     u = kappa S;    S = diag(w) S + b' u + k' v;    y = r S
//
// Before and after the recurrence of a chunk, a warp takes a token. During it, four neighbouring
// lanes share two columns (or rows) of the state, 16 elements of each to a lane.

enum Parameter { kW0, kA0, kV0, kKk, kKa, kRk, kNormWeight, kNormBias, kParameters };
constexpr float kHeadEpsilon = 64e-5f;

// What the recurrence needs of one token, and the steps on the way, for pair `c` of the width.
struct Token {
  Pair r, raw_k, raw_v, to_first, rate, a, mix, g, w, kappa, b, k, v;
  float kappa_scale;

  __device__ Token(int token, int c, const Packed* rkv, const Packed* gates, const Packed* v_first,
                   const Pair* p) {
    rkv += 3 * token * kRow + c, gates += 4 * token * kRow + c;
    r = rkv[0], raw_k = rkv[kRow], raw_v = rkv[2 * kRow];
    to_first = v_first[token * kRow + c] - raw_v;
    rate = sigmoid(gates[0] + p[kW0 * kRow]);
    a = sigmoid(gates[kRow] + p[kA0 * kRow]);
    mix = sigmoid(gates[2 * kRow] + p[kV0 * kRow]);
    g = gates[3 * kRow];
    w = exponential(kLogDecay * rate);
    kappa = raw_k * p[kKk * kRow];
    kappa_scale = rsqrtf(fmaxf(sum_warp(kappa * kappa), 1e-24f));
    kappa = kappa * kappa_scale;
    b = 0 - kappa * a;
    k = raw_k * (1 + (a - 1) * p[kKa * kRow]);
    v = raw_v + to_first * mix;
  }
};

// The channel of a lane's element `e`: runs of four, so that a quad reads 64 adjacent bytes.
__device__ int spread(int e) { return e / 4 * 16 + threadIdx.x % 4 * 4 + e % 4; }

struct alignas(16) Vector {
  Pair pairs[32];
  __device__ Pair& operator[](int i) { return pairs[i]; }
  // Channel spread(e), read so that a run takes one load.
  __device__ float element(int e) const {
    const float4 run = reinterpret_cast<const float4*>(pairs)[e / 4 * 4 + threadIdx.x % 4];
    return e % 4 == 0 ? run.x : e % 4 == 1 ? run.y : e % 4 == 2 ? run.z : run.w;
  }
};
struct Step {
  Vector r, w, kappa, b, k, v, u, y;
  __device__ void set(int lane, const Token& x) {
    r[lane] = x.r, w[lane] = x.w, kappa[lane] = x.kappa, b[lane] = x.b;
    k[lane] = x.k, v[lane] = x.v;
  }
};

// For the backward pass, `uy` receives every u and y, and `states` the state after every chunk.
extern "C" __global__ void wkv_forward(int time, const Packed* __restrict__ rkv,
                                       const Packed* __restrict__ gates,
                                       const Packed* __restrict__ v_first,
                                       const Pair* __restrict__ p, Packed* out, Pair* uy,
                                       Pair* states) {
  __shared__ Step steps[kChunk];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, own = threadIdx.x / 4;
  const int c = blockIdx.x % 4 * 32 + lane, start = blockIdx.x / 4 * time;
  p += c;
  states += blockIdx.x * (time / kChunk) * kHead * 32;
  Pair columns[16], g[kChunk / kWarps];
  for (Pair& s : columns) s = 0;

  for (int first = start; first < start + time; first += kChunk, states += kHead * 32) {
#pragma unroll
    for (int n = 0; n < kChunk / kWarps; ++n) {
      const Token x(first + n * kWarps + warp, c, rkv, gates, v_first, p);
      steps[n * kWarps + warp].set(lane, x);
      g[n] = x.g;
    }
    __syncthreads();
#pragma unroll 2
    for (Step& s : steps) {
      Pair u = 0, y = 0;
      for (int e = 0; e < 16; ++e) u += s.kappa.element(e) * columns[e];
      u = sum_quad(u);
      for (int e = 0; e < 16; ++e) {
        columns[e] = s.w.element(e) * columns[e] + s.k.element(e) * s.v[own] + s.b.element(e) * u;
        y += s.r.element(e) * columns[e];
      }
      y = sum_quad(y);
      if (lane % 4 == 0) s.u[own] = u, s.y[own] = y;
    }
    for (int e = 0; e < 16; ++e) states[spread(e) * 32 + own] = columns[e];
    __syncthreads();
#pragma unroll
    for (int n = 0; n < kChunk / kWarps; ++n) {
      Step& s = steps[n * kWarps + warp];
      const int token = first + n * kWarps + warp;
      const Pair y = Norm<1>(&s.y[lane], kHeadEpsilon).unit[0];
      const Pair bonus = sum_warp(s.r[lane] * s.k[lane] * p[kRk * kRow]) * s.v[lane];
      out[token * kRow + c] = (y * p[kNormWeight * kRow] + p[kNormBias * kRow] + bonus) * g[n];
      uy[2 * token * kRow + c] = s.u[lane];
      uy[(2 * token + 1) * kRow + c] = s.y[lane];
    }
  }
}

extern "C" __global__ void __launch_bounds__(32 * kWarps, 2)
    wkv_backward(int time, const Packed* __restrict__ rkv, const Packed* __restrict__ gates,
                 const Packed* __restrict__ v_first, const Pair* __restrict__ p,
                 const Pair* __restrict__ uy, const float* __restrict__ states,
                 const Packed* __restrict__ d_out, Packed* d_rkv, Packed* d_gates,
                 Packed* d_v_first, Pair* d_parameters) {
  // A Step's y holds the gradient of y here, and its r, w, kappa, b and k end up holding theirs.
  __shared__ Step steps[kChunk];
  __shared__ Vector d_us[kChunk], d_vs[kChunk];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, own = threadIdx.x / 4;
  const int c = blockIdx.x % 4 * 32 + lane, start = blockIdx.x / 4 * time;
  p += c;
  states += (blockIdx.x + 1) * (time / kChunk) * kHead * kHead;
  // The state's gradient is kept twice, so that sums over keys and over values both stay in a quad.
  Pair d_columns[16], d_rows[16], rows[16], d_p[kParameters];
  for (int e = 0; e < 16; ++e) d_columns[e] = d_rows[e] = 0;
  for (Pair& d : d_p) d = 0;

  for (int first = start + time - kChunk; first >= start; first -= kChunk) {
#pragma unroll
    for (int n = 0; n < kChunk / kWarps; ++n) {
      const int t = n * kWarps + warp, token = first + t;
      const Token x(token, c, rkv, gates, v_first, p);
      const Norm<1> norm(uy + (2 * token + 1) * kRow + c, kHeadEpsilon);
      const Pair d = d_out[token * kRow + c], weight = p[kNormWeight * kRow];
      const Pair bonus = sum_warp(x.r * x.k * p[kRk * kRow]) * x.v;
      d_gates[(4 * token + 3) * kRow + c] =
          d * (norm.unit[0] * weight + p[kNormBias * kRow] + bonus);
      d_p[kNormWeight] += d * x.g * norm.unit[0];
      d_p[kNormBias] += d * x.g;
      Pair d_y = d * x.g * weight;
      norm.backward(&d_y);
      steps[t].set(lane, x);
      steps[t].u[lane] = uy[2 * token * kRow + c];
      steps[t].y[lane] = d_y;
    }
    states -= kHead * kHead;
    for (int e = 0; e < 16; ++e) {
      rows[e] = {states[2 * own * kHead + spread(e)], states[(2 * own + 1) * kHead + spread(e)]};
    }
    __syncthreads();
#pragma unroll 2
    for (int t = kChunk - 1; t >= 0; --t) {
      Step& s = steps[t];
      Pair d_u = 0, d_v = 0;
      for (int e = 0; e < 16; ++e) {
        d_columns[e] += s.r.element(e) * s.y[own];
        d_u += s.b.element(e) * d_columns[e];
        d_v += s.k.element(e) * d_columns[e];
      }
      d_u = sum_quad(d_u), d_v = sum_quad(d_v);
      for (int e = 0; e < 16; ++e) {
        d_columns[e] = s.w.element(e) * d_columns[e] + s.kappa.element(e) * d_u;
      }
      if (lane % 4 == 0) d_us[t][own] = d_u, d_vs[t][own] = d_v;
    }
    __syncthreads();
#pragma unroll 2
    for (int t = kChunk - 1; t >= 0; --t) {
      Step& s = steps[t];
      const Pair r = s.r[own], w = s.w[own], kappa = s.kappa[own], b = s.b[own], k = s.k[own];
      const Pair growth = inverse(w);
      Pair d_r = 0, d_w = 0, d_kappa = 0, d_b = 0, d_k = 0;
      for (int e = 0; e < 16; ++e) {
        const float d_y = s.y.element(e), d_u = d_us[t].element(e);
        const float u = s.u.element(e), v = s.v.element(e);
        d_r += rows[e] * d_y;
        rows[e] = (rows[e] - b * u - k * v) * growth;
        d_rows[e] += r * d_y;
        d_w += d_rows[e] * rows[e];
        d_kappa += rows[e] * d_u;
        d_b += d_rows[e] * u;
        d_k += d_rows[e] * v;
        d_rows[e] = d_rows[e] * w + kappa * d_u;
      }
      d_r = sum_quad(d_r), d_w = sum_quad(d_w), d_kappa = sum_quad(d_kappa);
      d_b = sum_quad(d_b), d_k = sum_quad(d_k);
      if (lane % 4 == 0) {
        s.r[own] = d_r, s.w[own] = d_w, s.kappa[own] = d_kappa, s.b[own] = d_b, s.k[own] = d_k;
      }
    }
    __syncthreads();
#pragma unroll
    for (int n = 0; n < kChunk / kWarps; ++n) {
      const int t = n * kWarps + warp, token = first + t;
      Step& d = steps[t];
      const Token x(token, c, rkv, gates, v_first, p);
      const Pair r_k = p[kRk * kRow], k_a = p[kKa * kRow], d_bonus = d_out[token * kRow + c] * x.g;
      const float d_match = sum_warp(d_bonus * x.v);
      const Pair d_k = d.k[lane] + d_match * x.r * r_k;
      const Pair d_v = d_vs[t][lane] + d_bonus * sum_warp(x.r * x.k * r_k);
      const Pair d_unit = d.kappa[lane] - d.b[lane] * x.a;
      const Pair d_kappa = (d_unit - x.kappa * sum_warp(d_unit * x.kappa)) * x.kappa_scale;
      const Pair d_rate = d.w[lane] * x.w * kLogDecay * x.rate * (1 - x.rate);
      const Pair d_a = (d_k * x.raw_k * k_a - d.b[lane] * x.kappa) * x.a * (1 - x.a);
      const Pair d_mix = d_v * x.to_first * x.mix * (1 - x.mix);
      d_rkv[3 * token * kRow + c] = d.r[lane] + d_match * x.k * r_k;
      d_rkv[(3 * token + 1) * kRow + c] = d_k * (1 + (x.a - 1) * k_a) + d_kappa * p[kKk * kRow];
      d_rkv[(3 * token + 2) * kRow + c] = d_v * (1 - x.mix);
      d_v_first[token * kRow + c] = d_v * x.mix;
      d_gates[4 * token * kRow + c] = d_rate;
      d_gates[(4 * token + 1) * kRow + c] = d_a;
      d_gates[(4 * token + 2) * kRow + c] = d_mix;
      d_p[kW0] += d_rate, d_p[kA0] += d_a, d_p[kV0] += d_mix;
      d_p[kKk] += d_kappa * x.raw_k;
      d_p[kKa] += d_k * x.raw_k * (x.a - 1);
      d_p[kRk] += d_match * x.r * x.k;
    }
  }
  for (int i = 0; i < kParameters; ++i) add_atomically(d_parameters[i * kRow + c], d_p[i]);
}
