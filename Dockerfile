# A static, non-root image. docs/deploy.md says how to run it.
ARG GO_IMAGE=docker.io/library/golang:1.26

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -buildvcs=false \
    -ldflags "-s -w -X main.version=$VERSION" -o /image/usr/local/bin/quarantine ./cmd/quarantine
RUN mkdir -p /image/etc/quarantine /image/etc/ssl/certs /volume/state \
    && mkdir -m 1777 /image/tmp \
    && cp /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ \
    && echo 'quarantine:x:65532:65532::/state:/sbin/nologin' >/image/etc/passwd \
    && echo 'quarantine:x:65532:' >/image/etc/group

FROM scratch
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /volume/ /
# The state is in /state/quarantine: the service closes its folder to others, which it cannot do to a volume's root.
# The policy is /etc/quarantine/config.toml.
ENV PATH=/usr/local/bin HOME=/state XDG_STATE_HOME=/state XDG_CONFIG_HOME=/etc
USER 65532:65532
VOLUME /state
EXPOSE 7847
ENTRYPOINT ["quarantine"]
CMD ["serve", "--listen", "0.0.0.0:7847"]
