# docker build -f deploy/Dockerfile -t wheelfarm .
FROM debian:12-slim AS build
WORKDIR /src
COPY . .
RUN ./dev bundle /opt/wheelfarm

FROM debian:12-slim
# What a driver needs; a CUDA toolkit is fetched for the builds that ask for one.
# Debian removes a package's old versions, so they cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates g++ git patchelf python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv==0.13.15 \
    && ln -s /opt/uv/bin/uv /usr/local/bin/uv \
    && useradd --uid 7070 --create-home --home-dir /var/lib/wheelfarm wheelfarm \
    && install -d -m 700 -o wheelfarm /run/wheelfarm
COPY --from=build /opt/wheelfarm /opt/wheelfarm
ENV PATH=/opt/wheelfarm/bin:$PATH FARM_HOME=/var/lib/wheelfarm
USER 7070
WORKDIR /var/lib/wheelfarm
EXPOSE 7070 7443
CMD ["farm-worker"]
