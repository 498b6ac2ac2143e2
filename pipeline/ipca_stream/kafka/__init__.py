"""The live pipeline: ticks from Kafka through the engine and back, exactly once."""
