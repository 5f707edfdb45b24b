# mkdir -p runs && DENTSEG_DATA=/path/to/data RUN_AS=$(id -u):$(id -g) \
#   docker compose run --rm dentseg train experiment=paper per_gpu=auto
services:
  dentseg:
    build:
      context: .
      args:
        CUDA: ${CUDA:-13.2}
        EXTRA: ${EXTRA:-}
    image: dentseg
    user: ${RUN_AS:-1000}
    init: true
    shm_size: 2gb  # for devices=N
    volumes:
      - type: bind
        source: ${DENTSEG_DATA:?set DENTSEG_DATA to your data folder}
        target: /data
        read_only: true
      - type: bind
        source: ./runs
        target: /work/runs
      - weights:/weights
      - cache:/cache
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

volumes:
  weights:
  cache:
