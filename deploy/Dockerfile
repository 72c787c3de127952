# One image for the service, the scheduler and the workers. From the top of the repository:
#
#   docker build -f deploy/Dockerfile -t treefold:0.1.0 .
#   docker build -f deploy/Dockerfile -t treefold:0.1.0-gpu --build-arg EXTRA=gpu .
#
# Dask sends pickles between the roles, so both variants start from the same Python.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ARG EXTRA=""
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /usr/src/treefold

# The dependencies first, so that a change to the source does not fetch them again.
COPY pyproject.toml constraints.txt ./
RUN python -m venv --without-pip /opt/treefold \
 && python -c "import sys, tomllib; project = tomllib.load(sys.stdin.buffer)['project']; \
print(*project['dependencies'], *(r for e in sys.argv[1:] for r in project['optional-dependencies'][e]), sep='\n')" \
    geo grib icechunk kerchunk ${EXTRA} < pyproject.toml > requirements.txt \
 && python -m pip --python /opt/treefold/bin/python install --no-compile --only-binary :all: \
    -c constraints.txt -r requirements.txt

# The containers cannot write bytecode, and would otherwise compile every module at every start.
# Libraries' own test suites are left out.
COPY . ./
RUN python -m pip --python /opt/treefold/bin/python install --no-compile --no-deps . \
 && find /opt/treefold -type d -name tests -prune -exec rm -r {} + \
 && python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/treefold/lib

FROM ${BASE}
LABEL org.opencontainers.image.title="Treefold" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/treefold /opt/treefold

# rasterio's wheel expects the system to have this, and the slim image does not.
RUN dpkg -s libexpat1 > /dev/null 2>&1 \
 || { apt-get update && apt-get install -y --no-install-recommends libexpat1 && rm -r /var/lib/apt/lists; }

# A new volume takes its owner from the folder that it is mounted on.
RUN install -d -o 10001 -g 10001 -m 700 /etc/treefold/tls /var/lib/treefold/state /var/lib/treefold/storage

# Libraries keep their caches under HOME. The NVIDIA runtime mounts the driver's compute libraries.
ENV PATH=/opt/treefold/bin:${PATH} HOME=/tmp USER=treefold PYTHONUNBUFFERED=1 \
    TREEFOLD_STATE=/var/lib/treefold/state NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
WORKDIR /tmp
EXPOSE 8000
ENTRYPOINT ["treefold"]
CMD ["serve", "--host", "0.0.0.0"]
