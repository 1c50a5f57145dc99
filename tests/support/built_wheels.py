"""Looks inside the wheels that a build left."""

import email

from polywheel._wheels import elf
from tests.support.wheel_files import described, payload


def names(wheel):
    return sorted(payload(wheel))


def member(wheel, ending):
    (content,) = [data for name, data in payload(wheel).items() if name.endswith(ending)]
    return content


def headers(wheel, file="METADATA"):
    return email.message_from_string(described(wheel, file))


def binary(wheel, ending):
    return elf.read(member(wheel, ending))
