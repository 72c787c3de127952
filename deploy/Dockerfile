# One image for the service, the scheduler and the workers. From the top of the repository:
#
#   docker build -f deploy/Dockerfile -t treefold:0.1.0 .
#   docker build -f deploy/Dockerfile -t treefold:0.1.0-gpu --build-arg EXTRA=gpu .
#
# Dask sends pickles between the roles, so both variants start from the same Python.
ARG BASE=docker.io/library/python:3.13-slim
FROM ${BASE}
LABEL org.opencontainers.image.title="Treefold" org.opencontainers.image.licenses="Apache-2.0"

# rasterio's wheel expects the system to have this, and the slim image does not.
RUN dpkg -s libexpat1 > /dev/null 2>&1 \
 || { apt-get update && apt-get install -y --no-install-recommends libexpat1 && rm -r /var/lib/apt/lists; }

# A new volume takes its owner from the folder that it is mounted on.
RUN install -d -o 10001 -g 10001 -m 700 /etc/treefold/tls /var/lib/treefold/state /var/lib/treefold/storage

ARG EXTRA=""
ARG INSTALL="python -m pip --python /opt/treefold/bin/python install --no-cache-dir --no-compile --root-user-action ignore"
# The containers cannot write bytecode, and would otherwise compile every module at every start.
ARG COMPILE="python -m compileall -q -j 0 --invalidation-mode unchecked-hash"
WORKDIR /usr/src/treefold

# The dependencies first, so that a change to the source makes only a small layer. Their test suites are left out.
COPY pyproject.toml constraints.txt deploy/requirements.py ./
RUN python -m venv --without-pip /opt/treefold \
 && python requirements.py ${EXTRA} > requirements.txt \
 && ${INSTALL} --only-binary :all: -c constraints.txt -r requirements.txt \
 && find /opt/treefold -type d -name tests -prune -exec rm -r {} + \
 && ${COMPILE} /opt/treefold/lib

COPY . ./
RUN ${INSTALL} --no-deps . && ${COMPILE} /opt/treefold/lib/*/site-packages/treefold*

# Libraries keep their caches under HOME. The NVIDIA runtime mounts the driver's compute libraries where the loader
# looks. GKE mounts them in /usr/local/nvidia instead.
ENV PATH=/opt/treefold/bin:${PATH} HOME=/tmp USER=treefold PYTHONUNBUFFERED=1 \
    TREEFOLD_STATE=/var/lib/treefold/state \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001:10001
WORKDIR /tmp
EXPOSE 8000
ENTRYPOINT ["treefold"]
CMD ["serve", "--host", "0.0.0.0"]
