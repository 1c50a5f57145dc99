"""Makes a framework's headers cheaper to compile, by precompiling them into the store."""
