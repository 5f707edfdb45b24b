# PyTorch's wheels carry their own CUDA libraries, so the host needs only NVIDIA's driver and
# container toolkit. BASE may be any Debian image whose python3 is 3.14, with its headers.
ARG BASE=python:3.14-slim
FROM ${BASE}

# torch.compile needs the compiler. Debian removes old package versions from its mirrors, so
# pinning them would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates g++ \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH

# The dependencies, in a layer that a change to the source leaves cached.
# PyPI's PyTorch is for CUDA 13.2. Any other comes from PyTorch's index, with its own CUDA libraries.
# The wheels for CUDA 12.6 end with torch 2.14.
ARG CUDA=13.2
COPY constraints.txt /opt/dentseg/
WORKDIR /opt/dentseg
RUN if [ "$CUDA" = 12.6 ]; then \
        sed -i -e 's/^torch==.*/torch==2.14.1/' -e 's/^torchvision==.*/torchvision==0.29.1/' constraints.txt; \
    fi \
    && if [ "$CUDA" != 13.2 ]; then \
        grep -E '^torch(vision)?==' constraints.txt > torch.txt \
        && sed -i -E '/^(nvidia-|cuda-|triton==)/d' constraints.txt \
        && pip install --no-cache-dir --requirement torch.txt \
            --index-url "https://download.pytorch.org/whl/cu${CUDA%.*}${CUDA#*.}"; \
    fi \
    && pip install --no-cache-dir --requirement constraints.txt

# More packages, such as "mlflow wandb".
ARG EXTRA=""
# hadolint ignore=SC2086,DL3013
RUN if [ -n "$EXTRA" ]; then pip install --no-cache-dir $EXTRA; fi

COPY pyproject.toml README.md LICENSE /opt/dentseg/
COPY dentseg /opt/dentseg/dentseg
# Everything that is written is open to any --user. /data is not made, so that a forgotten mount
# is an error.
RUN pip install --no-cache-dir --no-deps --no-build-isolation /opt/dentseg \
    && useradd --uid 1000 --no-create-home dentseg \
    && mkdir -p /work/runs /weights /cache \
    && chmod 1777 /work /work/runs /weights /cache

# USER is for PyTorch, which asks for a name that an arbitrary --user does not have.
# MLflow complains at length that git is missing, unless GIT_PYTHON_REFRESH is set.
ENV DENTSEG_DATA=/data \
    DENTSEG_CACHE=/cache \
    TORCHINDUCTOR_CACHE_DIR=/cache/inductor \
    TRITON_CACHE_DIR=/cache/triton \
    MLFLOW_TRACKING_URI=sqlite:////work/runs/mlflow.db \
    GIT_PYTHON_REFRESH=quiet \
    HF_HOME=/weights \
    HOME=/tmp \
    USER=dentseg \
    PYTHONUNBUFFERED=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /work
VOLUME ["/work/runs", "/weights", "/cache"]
ENTRYPOINT ["dentseg"]
CMD ["--help"]
