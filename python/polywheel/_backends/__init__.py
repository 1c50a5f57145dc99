"""What each accelerator adds to the one pipeline."""
