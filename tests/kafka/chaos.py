"""The long form of the trials: after each, the committed output must equal a replay."""

import argparse
import os
import signal
import time
from pathlib import Path

from tests.brokers import cluster
from tests.kafka import services, trials
from tests.kafka.managed import ROOT, managed_cluster

TAKEOVER_LIMIT = 10  # seconds
NSE = Path(os.environ.get("IPCA_TEST_DATA", ROOT.parent / "shared/data"), "ticks_nse_2021.parquet")
SERVICES = "confluent", "msk", "strict"


def freeze(brokers, _):
    seen = trials.freeze(brokers, rounds=4)
    assert max(seen["seconds to the standby's first bar"]) < TAKEOVER_LIMIT, seen
    return seen


def kills(brokers, given):
    seen = trials.kills(brokers, 50, given.seed)
    assert seen["in restores"] and seen["aborted"], f"the kills missed their moments: {seen}"
    assert seen["strays"] and seen.get("stalls"), f"the feed was orderly: {seen}"
    return seen


TRIALS = {
    "kills": kills,
    "freeze": freeze,
    "broker-restart": lambda brokers, _: trials.broker_deaths(brokers, [0, 0, 0]),
    "one-of-three": lambda brokers, _: trials.broker_deaths(brokers, [0, 1, 2]),
    "universes": lambda brokers, given: trials.universes(brokers, 10, given.seed),
    "poison": lambda brokers, given: trials.poison(brokers, 5000, 9, given.seed),
    **{x: lambda brokers, _, x=x: services.registry(brokers, NSE, x) for x in ("avro", "protobuf")},
    **{x: lambda brokers, _, x=x: services.ten_thousand_symbols(brokers, x) for x in SERVICES},
    "starved": lambda brokers, _: services.starved(brokers),
    "soak": lambda brokers, given: trials.soak(brokers, given.minutes),
}


def main():
    parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
    parser.add_argument("trials", nargs="*", help=f"of {', '.join(TRIALS)}; unset: all but soak")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=30, help="of the soak")
    given = parser.parse_args()
    if unknown := set(given.trials) - set(TRIALS):
        parser.error(f"there is no trial named {unknown.pop()}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that brokers are stopped
    for name in given.trials or [name for name in TRIALS if name != "soak"]:
        began = time.monotonic()
        nodes = 3 if name == "one-of-three" else 1
        with managed_cluster() if name in SERVICES else cluster(nodes) as brokers:
            seen = TRIALS[name](brokers, given)
        print(f"{name}: passed in {time.monotonic() - began:.0f} s: {seen}", flush=True)


if __name__ == "__main__":
    main()
