# Build it from the top of the clone: docker build -f deployments/compose/Dockerfile .
# Code versions are of bytecode, so use this minor version of Python wherever the same store is built.
FROM python:3.11-slim

# Any of av, delta, gcs, images and ray, separated by commas.
ARG EXTRAS=av,images

COPY pyproject.toml README.md LICENSE deployments/compose/requirements.txt deployments/compose/constraints.txt /src/
COPY deployments/local /src/deployments/local
COPY media_assets /src/media_assets
RUN pip install --no-cache-dir --constraint /src/constraints.txt --requirement /src/requirements.txt "/src[${EXTRAS}]" \
    && useradd --create-home --uid 10001 media \
    && install --directory --owner media /opt/dagster /opt/dagster/storage /opt/pipeline

COPY --chown=media deployments/compose/dagster.yaml deployments/compose/workspace.yaml /opt/dagster/
COPY --chown=media deployments/compose/pipeline/ /opt/pipeline/

ENV DAGSTER_HOME=/opt/dagster DAGSTER_DISABLE_TELEMETRY=1 RAY_USAGE_STATS_ENABLED=0
WORKDIR /opt/pipeline
USER 10001
