"""The short form of scripts/chaos. Each trial compares the committed output with a replay."""

from tests.brokers import cluster, need_kafka
from tests.kafka import trials


def test_kills_at_random_moments(broker):
    assert trials.kills(broker, 4)["bars"]


def test_a_standby_takes_over_from_a_frozen_owner_which_then_wakes(broker):
    assert trials.freeze(broker, 1)["takeovers"] >= 2


def test_the_broker_restarts():
    need_kafka()
    with cluster() as brokers:
        assert trials.broker_deaths(brokers, [0])["bars"]


def test_one_broker_of_three_is_killed():
    need_kafka()
    with cluster(3) as brokers:
        assert trials.broker_deaths(brokers, [1])["bars"]


def test_eight_universes_on_three_workers_that_come_and_go(broker):
    assert trials.universes(broker, 2)["bars"]


def test_each_poison_message_is_a_dead_letter_once(broker):
    assert trials.poison(broker, 400, crashes=1)["dead letters"]
