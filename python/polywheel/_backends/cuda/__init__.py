"""NVIDIA's GPUs. Start reading at `backend`."""
