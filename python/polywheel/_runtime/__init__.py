"""Code that is copied into users' wheels. It uses the standard library only."""
