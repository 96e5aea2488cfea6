"""The long forms of the fault tests: 50 kills under load, and a broker that is away for a minute."""

import signal
import tempfile
import time
from pathlib import Path

from benchmarks.live import running
from benchmarks.measure import arguments
from tests.daemon.fleet import assert_answers_as_mine, messages, points
from tests.mosquitto.crashes import config_on, survive_kills
from tests.processes import Mosquitto, publish

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    options.scratch.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        broker = Mosquitto(Path(folder)).start()
        try:
            with running(options.scratch, config_on(broker)) as daemon:
                daemon.stop()
                print(f"50 kills: all {survive_kills(daemon, broker, 50, options.seed):,} events counted once")
            with running(options.scratch, config_on(broker)) as daemon:
                broker.stop()
                time.sleep(60)
                publish(broker.start().url, messages(events := points(options.seed)))
                back = time.monotonic()
                daemon.wait_for_events(len(events))
                assert_answers_as_mine(daemon, events)
                print(f"broker away for a minute: all events in {time.monotonic() - back:.1f} s after its return")
        finally:
            broker.stop(signal.SIGKILL)
