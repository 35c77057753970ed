# docker compose up                                 serve on http://127.0.0.1:8000
# docker compose run --rm train                     train into the models volume
# CLIPSERVE_MODEL=/models/trained docker compose up   serve what it trained
# docs/deployment.md has the GPU and PostgreSQL variants.

x-image: &image
  image: clipserve
  pull_policy: build  # else Compose first tries to pull somebody else's image of this name
  build:
    context: .
    args:
      TORCH_INDEX_URL: ${TORCH_INDEX_URL:-}
  init: true

x-serve: &serve
  <<: *image
  ports:
    - 127.0.0.1:8000:8000
  environment:
    # Requests reach a container from the bridge, not from loopback. The port above is what keeps
    # other machines out: set CLIPSERVE_API_KEY before you publish it more widely.
    CLIPSERVE_OPEN: "true"
    CLIPSERVE_MODEL: ${CLIPSERVE_MODEL:-}
    CLIPSERVE_API_KEY: ${CLIPSERVE_API_KEY:-}
    CLIPSERVE_READ_KEY: ${CLIPSERVE_READ_KEY:-}
    CLIPSERVE_ROOT_PATH: ${CLIPSERVE_ROOT_PATH:-}
    CLIPSERVE_ALLOWED_HOSTS: ${CLIPSERVE_ALLOWED_HOSTS:-}
    CLIPSERVE_DATABASE_URL: ${CLIPSERVE_DATABASE_URL:-}
    HF_TOKEN: ${HF_TOKEN:-}
  volumes:
    - state:/state
    - models:/models:ro
    - cache:/cache
  restart: unless-stopped
  stop_grace_period: 40s

x-train: &train
  <<: *image
  # Options after `run --rm train` are added to these, and win over them.
  entrypoint: [clipserve, train, --data-root, /data, --out, /models/trained, --auto-resume]
  command: []
  stop_grace_period: 2m  # on SIGTERM, training finishes its step and saves a checkpoint
  environment:
    HF_TOKEN: ${HF_TOKEN:-}
  healthcheck:
    disable: true
  volumes:
    - models:/models
    - data:/data
    - cache:/cache

x-gpu: &gpu
  resources:
    reservations:
      devices:
        - driver: nvidia
          count: all
          capabilities: [gpu]

services:
  serve: *serve

  train:
    <<: *train
    profiles: [train]

  serve-gpu:
    <<: *serve
    profiles: [gpu]
    command: [serve, --device, cuda]
    deploy: *gpu

  train-gpu:
    <<: *train
    profiles: [train-gpu]
    deploy: *gpu

  postgres:
    profiles: [postgres]
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_USER: clipserve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --username, clipserve]
    restart: unless-stopped

volumes:
  state:
  models:
  data:
  cache:
  postgres:
