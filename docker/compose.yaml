# docker compose -f docker/compose.yaml up --build
name: ipca-stream

x-ipca-stream: &ipca-stream
  build:
    context: ..
    dockerfile: docker/Dockerfile
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Two workers with the same settings are an owner and its standby.
x-worker: &worker
  <<: *ipca-stream
  command: [run]
  environment:
    IPCA_STREAM_BROKERS: kafka:19092
    IPCA_STREAM_INPUT_TOPIC: ticks
    IPCA_STREAM_OUTPUT_TOPIC: residuals
    IPCA_STREAM_LOG_FORMAT: json
    # The feed's clock is quick, so that a model appears within a minute. Drop these for real ticks.
    IPCA_STREAM_BAR: 100ms
    IPCA_STREAM_LEARN_EVERY: 100ms
    IPCA_STREAM_LATENESS: 100ms
  depends_on: [feed]
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:8000/healthz')"]
    interval: 15s
    start_period: 30s

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: "24"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  # A simulated market whose factors change every half hour. Put your own ticks in its place.
  feed:
    <<: *ipca-stream
    command: [simulate, --topic, ticks, --bar, 100ms, --change-every, "18000"]
    environment:
      IPCA_STREAM_BROKERS: kafka:19092
    depends_on:
      kafka: { condition: service_healthy }

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:8001:8000"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:8002:8000"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/ipca-stream.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/ipca-stream.json:ro
    environment:
      # Anyone on this machine may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/ipca-stream.json

volumes:
  kafka:
