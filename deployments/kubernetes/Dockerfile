# The compose image, with what Dagster's chart and KubeRay need. Every pod runs this one image. See README.md.
ARG BASE=media-assets:base
FROM ${BASE}

USER root
COPY requirements.txt /src/kubernetes.txt
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -r /var/lib/apt/lists \
    && pip install --no-cache-dir --constraint /src/constraints.txt --requirement /src/kubernetes.txt
USER 10001
