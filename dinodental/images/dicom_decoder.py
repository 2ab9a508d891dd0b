"""Decoding DICOM's pixel data. Compressed files get a process of their own, since GDCM aborts on some damaged ones.

This file is also that process's script. It reads a path a line, and answers with a length and an array's bytes.
"""

import atexit
import json
import os
import subprocess
import sys
from collections import defaultdict
from io import BytesIO
from pathlib import Path

import numpy as np
import pydicom

LENGTH_BYTES = 8

_idle: dict[int, list[subprocess.Popen]] = defaultdict(list)  # by owner, as a forked data loader needs its own


def stored_values(content: pydicom.Dataset) -> np.ndarray:
    """The file's ``pixel_array``, with two tags followed as the standard says and pydicom does not."""
    syntax = content.file_meta.TransferSyntaxUID
    if syntax.is_compressed and syntax != pydicom.uid.RLELossless:
        content.PlanarConfiguration = 0  # these codecs have their own order of samples
    bits = content.get("BitsStored") or 0
    shift = (content.get("HighBit") or 0) + 1 - bits
    if not (bits and 0 < shift <= content.BitsAllocated - bits):
        return content.pixel_array
    content.BitsStored = bits + shift
    words = content.pixel_array
    content.BitsStored = bits
    # Some units write the High Bit of the word, though their values lie at its bottom.
    lies_low = not (words >> bits).any() and (words % (1 << shift)).any()
    return words if lies_low else words >> shift


def _start() -> subprocess.Popen:
    # In a session of its own, Ctrl-C does not reach it while a training finishes its step. It ends with its input.
    pipe, command = subprocess.PIPE, [sys.executable, "-P", __file__]
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True)


def _stop(process: subprocess.Popen) -> None:
    process.kill()
    process.communicate()


@atexit.register
def _stop_idle() -> None:
    for process in _idle.pop(os.getpid(), []):
        _stop(process)


def decode(path: Path) -> np.ndarray:
    """The file's stored values. Raises ValueError if that fails, however it does."""
    idle = _idle[os.getpid()]
    try:
        process = idle.pop()
    except IndexError:
        process = _start()
    assert process.stdin and process.stdout
    try:
        process.stdin.write(json.dumps(os.path.abspath(path)).encode() + b"\n")
        process.stdin.flush()
        answer = process.stdout.read(int.from_bytes(process.stdout.read(LENGTH_BYTES)))
        pixels = np.load(BytesIO(answer), allow_pickle=False)
    except (OSError, EOFError, ValueError):
        _stop(process)
        raise ValueError("the decoder failed") from None
    idle.append(process)
    return pixels


def _serve() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a decoder prints is no answer
    for line in sys.stdin:
        answer = BytesIO()
        np.save(answer, stored_values(pydicom.dcmread(json.loads(line), force=True)))
        answers.write(answer.tell().to_bytes(LENGTH_BYTES) + answer.getvalue())
        answers.flush()


if __name__ == "__main__":
    _serve()
