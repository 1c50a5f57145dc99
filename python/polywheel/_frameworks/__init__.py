"""What is known about an installed torch or Paddle, and the flags that follow from it.

installed.py finds a framework, and probe.py describes it as a `Framework`. headers.py copies its
headers into the store, and flags.py gives the flags that it adds to an extension. Code for one
framework is in torch.py or paddle.py, and stubs.py generates the Python side of Paddle's ops.
"""
