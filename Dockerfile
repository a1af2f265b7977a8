# Any image with Go and a shell will do as the builder.
ARG BUILDER=golang

FROM --platform=$BUILDPLATFORM $BUILDER AS build
WORKDIR /src
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
ARG REVISION=unknown
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH VERSION=$VERSION REVISION=$REVISION sh hack/dist-binary.sh /out/stalewatch

FROM scratch
ARG VERSION=dev
LABEL org.opencontainers.image.title="stalewatch" \
      org.opencontainers.image.description="Proves whether a Kubernetes controller's cache is fresh" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="$VERSION"
COPY --from=build /out/stalewatch /stalewatch
COPY LICENSE /LICENSE
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 9976
ENTRYPOINT ["/stalewatch"]
