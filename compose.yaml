# Put POSTGRES_PASSWORD and TIEBREAK_SECRET_KEY in a file called .env beside this one, then: docker compose up -d
# Any other variable of Tiebreak's goes there too. `docker compose logs web` shows the admin's password.
name: tiebreak

x-tiebreak: &tiebreak
  build:
    context: .
    args:
      TORCH_INDEX_URL: ${TORCH_INDEX_URL:-}
  env_file:
    - path: .env
      required: false
  environment:
    DATABASE_URL: postgres://tiebreak@postgres/tiebreak
    # Apart from the URL, so that it may hold any character.
    PGPASSWORD: ${POSTGRES_PASSWORD:?Put a long random password in .env}
    REDIS_URL: redis://redis/0
    # It also encrypts the stored secrets, and no backup holds it: keep a copy of .env.
    TIEBREAK_SECRET_KEY: ${TIEBREAK_SECRET_KEY:?Put 50 or more random characters in .env}
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-celery: &celery
  <<: *tiebreak
  # The web service migrates the database before it answers.
  depends_on:
    web: {condition: service_healthy}
    redis: {condition: service_healthy}
  # The image's check is for the web server.
  healthcheck: {disable: true}

services:
  web:
    <<: *tiebreak
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    ports:
      - ${TIEBREAK_PUBLISH:-127.0.0.1:8000}:8000

  proxy:
    <<: *tiebreak
    command: tiebreak proxy --host 0.0.0.0 --port 8001
    depends_on:
      web: {condition: service_healthy}
    ports:
      - ${TIEBREAK_PUBLISH_PROXY:-127.0.0.1:8001}:8001
    healthcheck:
      test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8001); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
      interval: 10s
      start_period: 1m

  worker:
    <<: *celery
    command: celery -A tiebreak.celery worker --queues default --concurrency 4 --without-mingle --without-gossip

  trainer:
    <<: *celery
    # A new process for each job gives a model's memory back.
    command: >-
      celery -A tiebreak.celery worker --queues training --concurrency 1 --max-tasks-per-child 1
      --without-mingle --without-gossip

  caller:
    <<: *celery
    # Generating and judging. Each project takes one of these places at the most.
    command: celery -A tiebreak.celery worker --queues calls --concurrency 4 --without-mingle --without-gossip

  beat:
    <<: *celery
    command: celery -A tiebreak.celery beat

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: tiebreak
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put a long random password in .env}
    # Each web process may open 20, and the default of 100 would leave the workers too few.
    command: postgres -c max_connections=200
    shm_size: 256mb
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which stays closed while a new database is being set up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tiebreak]
      interval: 2s
      retries: 60
    restart: unless-stopped

  redis:
    image: redis:7
    # It carries only ids of jobs, which are sent again if they are lost.
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 15
    restart: unless-stopped

volumes:
  postgres:
