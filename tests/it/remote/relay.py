"""relay.py LOG COMMAND...: runs COMMAND, and adds a byte to LOG for each message sent to it."""

import struct
import subprocess
import sys


def main() -> None:
    worker = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE)
    assert worker.stdin
    with open(sys.argv[1], "ab", buffering=0) as log:
        while head := sys.stdin.buffer.read(9):
            size, call, last = struct.unpack(">IIB", head)
            # Call 0 is the heartbeat.
            if call and last:
                log.write(b".")
            worker.stdin.write(head + sys.stdin.buffer.read(size - 5))
            worker.stdin.flush()
    worker.stdin.close()
    worker.wait()


main()
