"""Tensor and data parallelism, with two ranks on the loopback interface."""

from support import ROOT, run_python


def test_two_gloo_ranks_under_torchrun(torch):
    finished = run_python(
        *("-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"),
        *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", ROOT / "tests/python/helpers/two_ranks.py"),
        GLOO_SOCKET_IFNAME="lo",
        CUDA_VISIBLE_DEVICES="",
    )
    assert finished.returncode == 0, finished.stderr
    assert all(f"rank {rank} passed" in finished.stdout for rank in (0, 1))
    assert "Grad strides do not match" not in finished.stderr
