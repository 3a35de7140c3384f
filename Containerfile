# One image for the API, its Jobs, the csi store's transfer Pods and the operator.
ARG BASE=python:3.11-slim-bookworm

FROM $BASE AS build
COPY . /src
RUN python -m venv /opt/glance \
 && /opt/glance/bin/pip install --no-cache-dir \
    '/src[all]' '/src/glance_plugins/wsgi[all]' /src/glance_k8s/csi /src/glance_k8s/operator pyuwsgi

FROM $BASE
RUN apt-get update \
 && apt-get install --yes --no-install-recommends qemu-utils \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 42424 glance \
 && useradd --uid 42424 --gid glance --create-home --home-dir /var/lib/glance --shell /usr/sbin/nologin glance
COPY --from=build /opt/glance /opt/glance
ENV PATH=/opt/glance/bin:$PATH
USER 42424:42424
EXPOSE 9292
CMD ["glance-api"]
