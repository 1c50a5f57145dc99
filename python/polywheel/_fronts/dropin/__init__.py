"""The `torch.utils.cpp_extension` drop-in. What it imports at once works on every platform."""
