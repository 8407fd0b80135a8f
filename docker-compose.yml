# The stream-exhaustion incident in three containers: see docs/compose.md.
#
#   docker-compose up                        the incident
#   KUBEJAM_RELEASE=1.34 docker-compose up   the fix

x-kubejam: &kubejam
  image: kubejam:latest
  pull_policy: never
  environment:
    KUBECONFIG: /state/kubeconfig
  volumes:
    - state:/state:ro
  restart: on-failure:8

x-health: &health
  interval: 2s
  timeout: 10s
  retries: 15

services:
  apiserver:
    <<: *kubejam
    build: .
    pull_policy: build
    command:
      - serve
      - --kubeconfig=/state/kubeconfig
      - --cert-dir=/state/certs
      - --bind-address=0.0.0.0
      - --advertise-address=apiserver
      - --port=${KUBEJAM_PORT:-6443}
      - --nodes=0
      - --speed=${KUBEJAM_SPEED:-5}
      # As the control plane was in 1.13.
      - --http2-max-streams-per-connection=${KUBEJAM_MAX_STREAMS:-250}
      - --node-monitor-grace-period=40s
      - --token-secrets
    volumes:
      - state:/state
    ports:
      - 127.0.0.1:${KUBEJAM_PORT:-6443}:${KUBEJAM_PORT:-6443}
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - |
          import http.client, os, ssl
          server = http.client.HTTPSConnection("127.0.0.1", ${KUBEJAM_PORT:-6443}, context=ssl._create_unverified_context())
          server.request("GET", "/readyz")
          assert server.getresponse().status == 200 and os.path.exists(os.environ["KUBECONFIG"])

  kubelet:
    <<: *kubejam
    command:
      - kubelet
      - --release=${KUBEJAM_RELEASE:-1.13.3}
      - --strategy=${KUBEJAM_STRATEGY:-}
      - --bind-address=0.0.0.0
      - --metrics-port=${KUBEJAM_METRICS_PORT:-10255}
    ports:
      - 127.0.0.1:${KUBEJAM_METRICS_PORT:-10255}:${KUBEJAM_METRICS_PORT:-10255}
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - |
          import http.client
          kubelet = http.client.HTTPConnection("127.0.0.1", ${KUBEJAM_METRICS_PORT:-10255})
          kubelet.request("GET", "/metrics")
          assert b"kubejam_kubelet_watches{" in kubelet.getresponse().read(), "the node is not registered"
    depends_on:
      apiserver:
        condition: service_healthy

  workload:
    <<: *kubejam
    entrypoint: [python, -m, kubejam.compose]
    command:
      - workload
      - --jobs=${KUBEJAM_JOBS:-400}
    depends_on:
      apiserver:
        condition: service_healthy

volumes:
  state:
