"""What is known about an installed torch or Paddle, and the flags that follow from it.

`installed` finds a framework, and `probe` describes it as a `model.Framework`, with a copy of its
`headers` in the store. `flags` then gives what it adds to an extension. All that is particular to
one framework is in `torch` or `paddle`, apart from the `stubs` that only Paddle's ops need.
"""
