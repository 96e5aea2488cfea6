# No secret has a default. docs/deploy.md shows how to write them to .env.
name: trodden

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  trodden:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile}
    depends_on: [mosquitto]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      TRODDEN_READ_TOKEN: ${TRODDEN_READ_TOKEN:?see docs/deploy.md}
      TRODDEN_WRITE_TOKEN: ${TRODDEN_WRITE_TOKEN:?see docs/deploy.md}
      TRODDEN_MQTT_PASSWORD: ${TRODDEN_MQTT_PASSWORD:?see docs/deploy.md}
    volumes:
      - ./config.toml:/etc/trodden/config.toml:ro
      - trodden:/var/lib/trodden

  mosquitto:
    <<: *confined
    image: eclipse-mosquitto:2.0
    user: mosquitto
    working_dir: /mosquitto/data
    command: [sh, /mosquitto/config/start.sh, 0.0.0.0, "1883"]
    stop_grace_period: 2m # it saves its queue as it stops
    ports: ["127.0.0.1:1883:1883"]
    environment:
      TRODDEN_MQTT_PASSWORD: ${TRODDEN_MQTT_PASSWORD:?see docs/deploy.md}
      DEVICES_MQTT_PASSWORD: ${DEVICES_MQTT_PASSWORD:?see docs/deploy.md}
    volumes:
      - ./mosquitto:/mosquitto/config:ro
      - mosquitto:/mosquitto/data

  # It has no password of its own, so only Grafana reaches it.
  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    secrets: [read_token]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?see docs/deploy.md}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/trodden.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/trodden.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/trodden.json:ro
      - grafana:/var/lib/grafana

secrets:
  read_token: {environment: TRODDEN_READ_TOKEN}

volumes:
  trodden:
  mosquitto:
  prometheus:
  grafana:
