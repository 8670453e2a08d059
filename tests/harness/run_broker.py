"""`make kafka`: the tests' broker on 127.0.0.1:9092, until interrupted. Its data goes when it stops."""

import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.harness.broker import Broker
from tests.harness.server import is_listening

PORT = 9092


def main() -> None:
    if missing := [name for name in ("java", "mvn") if not shutil.which(name)]:
        sys.exit(f"Kafka needs Java 17 or later and Maven; not installed: {', '.join(missing)}")
    if is_listening(PORT):
        sys.exit(f"Port {PORT} is already in use.")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="kafka-") as directory,
        Broker(Path(directory), PORT) as broker,
    ):
        print(f"Kafka is ready on {broker.address}; its log is {broker.log}. Ctrl-C stops it.", flush=True)
        broker.wait()
        sys.exit(f"Kafka exited:\n{broker.log.read_text()[-4000:]}")


if __name__ == "__main__":
    main()
