"""tools/check_kernels.py finds each kind of fault in a kernel that has it."""

import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    not (shutil.which("nvcc") and shutil.which("ccache")), reason="needs nvcc and ccache"
)

SOURCE = r"""
#include "backend/cuda/kernels/common.cuh"

template <int kBytes>
__device__ void use_shared(int* out) {
  __shared__ int fixed[256];
  int* dynamic = &godwit::cuda::dynamic_shared<int, kBytes>();
  dynamic[threadIdx.x] = fixed[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  *out = dynamic[*out] + fixed[*out];
}

extern "C" __global__ void fits(int* out) { use_shared<63 * 1024>(out); }
extern "C" __global__ void over_64(int* out) { use_shared<63 * 1024 + 4>(out); }
extern "C" __global__ void over_99(int* out) { use_shared<98 * 1024 + 4>(out); }

extern "C" __global__ void unbounded(int* out) {
  extern __shared__ int values[];
  *out = values[*out];
}

extern "C" __global__ void copies(unsigned to, const void* from, unsigned barrier) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1], 16, [%2];" ::"r"(to), "l"(from), "r"(barrier));
#endif
}
"""


def test_each_fault_is_named(repository, tmp_path):
    (tmp_path / "faulty.cu").write_text(SOURCE)
    command = [sys.executable, repository / "tools/check_kernels.py", tmp_path / "faulty.cu"]
    result = subprocess.run(
        [*command, "--architectures", "75", "120"], capture_output=True, text=True, check=False
    )
    assert result.returncode == 1
    expected = [
        "refers to __cuda_syscall_cp_async_bulk",
        "on sm_75, over_64 takes 1024 + 64516 bytes",
        "on sm_75, over_99 takes",
        "on sm_120, over_99 takes",
        "on sm_75, unbounded must take",
        "on sm_120, unbounded must take",
    ]
    assert [each for each in expected if each not in result.stderr] == [], result.stderr
    assert "fits" not in result.stderr and "on sm_120, over_64" not in result.stderr
