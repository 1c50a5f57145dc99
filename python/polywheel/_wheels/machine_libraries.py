"""Libraries that belong to the machine or to another package, whatever backend is built."""

from __future__ import annotations

from msgspec.structs import replace

from polywheel._plan.model import Target
from polywheel._wheels.audit.policy import Policy, policy_for

# Each must match a driver, a fabric or a framework where it runs, so a bundled copy does harm.
_NEVER_BUNDLED = (
    "libtorch*.so",
    "libc10*.so",
    "libcuda.so*",
    "libcudart.so*",
    "libnvidia-*.so*",
    "libnccl.so*",
    "libamdhip64.so*",
    "libhsa-runtime64.so*",
    "libfabric.so*",
    "libibverbs.so*",
    "librdmacm.so*",
    "libefa.so*",
    "libmlx5.so*",
    "libuc[mpst].so*",
    "libmpi.so*",
)


def wheel_policy(target: Target) -> Policy:
    policy = policy_for(target)
    return replace(policy, outside=(*policy.outside, *_NEVER_BUNDLED))
