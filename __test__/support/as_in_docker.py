"""Runs a command with the calls refused that Docker's default filter refuses and the sandbox would use."""

import ctypes
import errno
import os
import platform
import struct
import sys

UNSHARE = {"x86_64": 272, "aarch64": 97}[platform.machine()]
PIDFD_GETFD = 438
LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x00050000
SET_NO_NEW_PRIVS, SET_SECCOMP, FILTER_MODE = 38, 22, 2

instructions = [
    (LOAD_NUMBER, 0, 0, 0),
    (JUMP_IF_EQUAL, 2, 0, UNSHARE),
    (JUMP_IF_EQUAL, 1, 0, PIDFD_GETFD),
    (RETURN, 0, 0, ALLOW),
    (RETURN, 0, 0, FAIL | errno.EPERM),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *it) for it in instructions))
program = struct.pack("HP", len(instructions), ctypes.addressof(code))
libc = ctypes.CDLL(None)
assert libc.prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert libc.prctl(SET_SECCOMP, FILTER_MODE, program, 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])
