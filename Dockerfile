# The default target trains and serves any model. `--target slim` serves one, and has no torch.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS environment
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements.txt .
RUN python -m venv /opt/clipserve

FROM environment AS dependencies
# For a much smaller image with no CUDA: https://download.pytorch.org/whl/cpu
ARG TORCH_INDEX_URL=
RUN /opt/clipserve/bin/pip install --requirement requirements.txt \
    ${TORCH_INDEX_URL:+--extra-index-url "$TORCH_INDEX_URL"}

FROM environment AS slim-dependencies
COPY pyproject.toml .
RUN python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], *project['optional-dependencies']['postgres'], sep='\n')" \
    | grep -Ev '^(torch|matplotlib)' > slim.txt \
    && /opt/clipserve/bin/pip install --requirement slim.txt --constraint requirements.txt

# A stage of its own, so that a change of code does not copy the dependencies again.
FROM environment AS build
COPY pyproject.toml README.md ./
COPY client/clipserve client/clipserve
COPY model model
COPY service service
COPY weights weights
RUN /opt/clipserve/bin/pip install --no-deps --prefix /application .

FROM ${BASE_IMAGE} AS runtime
# PDFium substitutes these for fonts that a PDF does not embed.
RUN apt-get update && apt-get install --yes --no-install-recommends fonts-liberation \
    && rm -rf /var/lib/apt/lists/*
# A new named volume takes its owner from the directory it is mounted on.
RUN useradd --create-home --uid 10001 clipserve \
    && install -d -o clipserve -g clipserve /state /models /data /cache
ENV PATH=/opt/clipserve/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    CLIPSERVE_HOST=0.0.0.0 \
    CLIPSERVE_STATE_DIR=/state \
    XDG_CACHE_HOME=/cache
USER clipserve
WORKDIR /home/clipserve
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=5m CMD ["python", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ.get('CLIPSERVE_PORT') or 8000)); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["clipserve"]
CMD ["serve"]

FROM runtime AS full
COPY --from=dependencies /opt/clipserve /opt/clipserve
COPY --from=build /application /opt/clipserve

# `--build-context model=DIRECTORY` takes the place of this stage.
FROM scratch AS model
COPY weights/digits /

FROM full AS baked
COPY --from=model --chown=clipserve / /models/given
ARG MODEL=/models/given
ARG PRECISION=auto
# Loading makes the export, and `background` embeds the vocabulary of a pretrained model.
RUN CLIPSERVE_CACHE_DIR=/cache/baked python -c "import os, shutil; \
from model.runtime import load_model; \
model = load_model(os.environ['MODEL'], 'cpu', precision=os.environ['PRECISION']); \
model.background; shutil.copytree(model.artifact.path, '/models/baked')" \
    && rm -rf /cache/baked/imports /cache/baked/checksums /cache/baked/exports/*/*.compiled

FROM runtime AS slim
COPY --from=slim-dependencies /opt/clipserve /opt/clipserve
COPY --from=build /application /opt/clipserve
COPY --from=baked --chown=clipserve /models/baked /opt/model
COPY --from=baked --chown=clipserve /cache/baked /opt/exports
ARG PRECISION=auto
ENV CLIPSERVE_MODEL=/opt/model \
    CLIPSERVE_CACHE_DIR=/opt/exports \
    CLIPSERVE_DEVICE=cpu \
    CLIPSERVE_PRECISION=$PRECISION
# All that it writes to, so that it runs with --read-only.
VOLUME /state /tmp

FROM full
