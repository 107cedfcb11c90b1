# The light install, without torch. See docs/light.md.
FROM python:3.12-slim AS build
COPY . /src
RUN /src/light/install.sh /opt/edgeunidg

FROM python:3.12-slim
COPY --from=build /opt/edgeunidg /opt/edgeunidg
RUN useradd --create-home --groups video edgeunidg && install --directory --owner edgeunidg /data
USER edgeunidg
WORKDIR /data
ENTRYPOINT ["/opt/edgeunidg/bin/edgeunidg"]
CMD ["--help"]
