FROM python:3.13-slim AS build
WORKDIR /src
# Dependencies come first, so that a change to the source reuses their layer.
COPY requirements.lock ./
RUN python -m venv /opt/monitor \
 && /opt/monitor/bin/pip install --no-cache-dir --only-binary :all: --requirement requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY monitor monitor
RUN /opt/monitor/bin/pip install --no-cache-dir --constraint requirements.lock ".[fast]" \
 && /opt/monitor/bin/pip uninstall --yes pip

FROM python:3.13-slim
COPY --from=build /opt/monitor /opt/monitor
RUN install -d -o 10470 -g 10470 /var/lib/monitor
ENV PATH=/opt/monitor/bin:$PATH
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10470:10470
# The default state folder, ./state, then lies on the volume whatever arguments are given.
WORKDIR /var/lib/monitor
VOLUME /var/lib/monitor
EXPOSE 10470
ENTRYPOINT ["monitor"]
# Loopback, the default, cannot be reached from outside a container.
CMD ["run", "--listen", ":10470"]
