FROM python:3.11-slim

COPY . /src
RUN pip install --no-cache-dir --disable-pip-version-check /src \
    && install -d -o 65532 -g 65532 -m 700 /state

# A number, so that Kubernetes can check runAsNonRoot. A new volume at /state gets the same owner.
USER 65532:65532
WORKDIR /state
ENTRYPOINT ["kubejam"]
CMD ["--help"]
