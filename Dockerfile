#   docker build -t godwit .
#   docker run -p 65530:65530 -v godwit:/data godwit serve -i 0.0.0.0 -m rwkv7-g1-0.4b
#
# docs/install.md says how to add CUDA.

ARG BUILDER=debian:12
FROM ${BUILDER} AS build
ARG GODWIT_CUDA=OFF
WORKDIR /src
COPY . .
RUN GODWIT_CUDA=${GODWIT_CUDA} tools/make_deb.sh

FROM debian:12-slim
COPY --from=build /src/build/godwit_*.deb /tmp/
RUN apt-get update \
 && apt-get install -y --no-install-recommends /tmp/godwit_*.deb libvulkan1 \
 && rm -rf /var/lib/apt/lists/* /tmp/godwit_*.deb \
 && useradd --system --uid 10001 --create-home --home-dir /data godwit
USER godwit
WORKDIR /data
VOLUME /data
ENV HF_HOME=/data/huggingface
EXPOSE 65530
ENTRYPOINT ["godwit"]
CMD ["serve", "-i", "0.0.0.0"]
