"""The peers of benchmarks/live.py, each run as a process of its own."""

import sys
import time

from confluent_kafka import Consumer, Message, Producer, TopicPartition


def quix(brokers: str, topic: str, count: str, registry: str = "") -> None:
    """Prints ticks a CPU-second, leaving out the start. It writes no output, only its state."""
    from quixstreams import Application

    app = Application(
        brokers,
        consumer_group=f"quix-{topic}",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        loglevel="ERROR",
    )
    began = []

    def step(tick, state):
        if not began:
            began.append(time.process_time())
        state.set("last", tick["price"])

    deserializer = "json"
    if registry:
        from quixstreams.models import SchemaRegistryClientConfig
        from quixstreams.models.serializers.avro import AvroDeserializer

        config = SchemaRegistryClientConfig(url=registry)
        deserializer = AvroDeserializer(schema_registry_client_config=config)
    messages = app.dataframe(app.topic(topic, value_deserializer=deserializer))
    ticks = messages.filter(lambda tick: tick.get("price"))
    ticks.update(step, stateful=True)
    app.run(count=int(count), collect=False)
    print(int(count) / (time.process_time() - began[0]))


def echo(brokers: str, source: str, target: str) -> None:
    """Reads every tick, decodes none, and commits one transaction for each closing tick."""
    quick = {"fetch.wait.max.ms": 50, "fetch.queue.backoff.ms": 10, "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": target} | quick)
    producer = Producer(
        {"bootstrap.servers": brokers, "transactional.id": target, "linger.ms": 0}
        | {"retry.backoff.ms": 10, "log_level": 0}
    )
    producer.init_transactions()
    consumer.assign([TopicPartition(source, 0, 0)])
    metadata = consumer.consumer_group_metadata()
    print("ready", flush=True)
    while True:
        if (first := consumer.poll(1)) is None:
            continue
        for closing in filter(Message.key, [first, *consumer.consume(4000, 0)]):
            producer.begin_transaction()
            producer.produce(target, closing.value())
            reached = [TopicPartition(source, 0, closing.offset() + 1)]
            producer.send_offsets_to_transaction(reached, metadata)
            producer.commit_transaction()


if __name__ == "__main__":
    {"quix": quix, "echo": echo}[sys.argv[1]](*sys.argv[2:])
