FROM python:3.11-slim AS build
ENV PATH=/opt/tiebreak/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
# PyTorch's index of CPU builds. Without it pip takes the usual build, which brings gigabytes of CUDA libraries.
ARG TORCH_INDEX_URL=""
RUN python -m venv /opt/tiebreak \
    && pip install ${TORCH_INDEX_URL:+--index-url "$TORCH_INDEX_URL"} torch==2.13.0
# Before the source, so that a change to the code does not install them again.
COPY requirements.txt requirements-torch.txt requirements-images.txt ./
RUN pip install -r requirements.txt -r requirements-images.txt
COPY . .
RUN pip install --no-deps .

FROM python:3.11-slim
ENV PATH=/opt/tiebreak/bin:$PATH PYTHONUNBUFFERED=1 TIEBREAK_HOME=/data
RUN useradd --uid 10001 --create-home tiebreak && install -d -o tiebreak -g tiebreak -m 700 /data
COPY --from=build /opt/tiebreak /opt/tiebreak
USER 10001
WORKDIR /home/tiebreak
EXPOSE 8000
# The long start is for migrations.
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["tiebreak", "serve", "--host", "0.0.0.0", "--port", "8000"]
