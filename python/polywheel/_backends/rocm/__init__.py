"""AMD's GPUs. Start reading at `backend`."""
