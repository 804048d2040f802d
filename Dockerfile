# The worker's image. It leaves the embedded server out, so it needs a Temporal service.
FROM --platform=$BUILDPLATFORM golang:1.26.8-alpine3.23 AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -tags noembedded -trimpath -ldflags="-s -w -X main.version=$VERSION" -o /stagger .

# Alpine has the CA certificates, wget for a health check, and apk for adding a kubeconfig's exec plugin.
FROM alpine:3.23.4
COPY --from=build /stagger /usr/local/bin/stagger
ENV HOME=/tmp
USER 65532:65532
ENTRYPOINT ["stagger"]
CMD ["worker", "--log-format", "json"]
