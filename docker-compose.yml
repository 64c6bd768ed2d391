# The whole stack on simulated traffic. Every port is published on loopback only. See docs/deployment.md.
name: driftgauge

x-driftgauge: &driftgauge
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - reference:/data
    - ./deploy:/etc/driftgauge:ro

x-often: &often
  interval: 5s
  timeout: 10s
  retries: 24

services:
  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_BYTES: 1073741824  # The traffic never ends.
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *often
      interval: 15s  # Each check starts a JVM.
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]

  redis:
    image: redis:8.10.1
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory, 512mb, --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *often
      test: [CMD, redis-cli, ping]

  reference:  # Writes the simulated model's reference, and exits.
    <<: *driftgauge
    command: [demo, --write, /data]
    healthcheck: {disable: true}

  driftgauge:
    <<: *driftgauge
    restart: unless-stopped
    working_dir: /etc/driftgauge  # So that `docker compose exec driftgauge driftgauge status` finds the settings.
    command: [run]
    ports: ["127.0.0.1:9464:9464"]
    depends_on:
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}
      reference: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]

  traffic:
    <<: *driftgauge
    restart: unless-stopped
    command: [demo, --send, -c, /etc/driftgauge/driftgauge.yaml]
    depends_on:
      kafka: {condition: service_healthy}
      reference: {condition: service_completed_successfully}
    healthcheck: {disable: true}  # The no-traffic alert is its check.

  pager:  # Read the pages with `docker compose logs -f pager`.
    <<: *driftgauge
    restart: unless-stopped
    entrypoint: [python, /etc/driftgauge/pager.py, 0.0.0.0, "8080"]
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8080))"]

  alertmanager:
    image: prom/alertmanager:v0.34.0
    restart: unless-stopped
    command:
      - --config.file=/etc/driftgauge/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./prometheus:/etc/driftgauge:ro", "alertmanager:/alertmanager"]
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]

  prometheus:
    image: prom/prometheus:v3.13.2
    restart: unless-stopped
    command:
      - --config.file=/etc/driftgauge/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://localhost:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/driftgauge:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:13.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"  # As a viewer. Every way to log in is off.
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/health.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]

volumes:
  alertmanager:
  kafka:
  prometheus:
  redis:
  reference:
