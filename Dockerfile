# CPU:   docker build -t rmtjax .
# CUDA:  docker build -t rmtjax --build-arg EXTRAS=serve,cuda .
FROM python:3.12-slim-bookworm

# JAX's CUDA wheels bring their own libraries, so the host supplies only the driver.
ARG EXTRAS=serve

RUN --mount=type=bind,target=/source pip install --no-cache-dir "/source[${EXTRAS}]" \
    && useradd --create-home --uid 10001 rmtjax \
    && install -d -o rmtjax /cache

USER 10001
ENV RMTJAX_CACHE_DIR=/cache \
    MPLCONFIGDIR=/cache/matplotlib \
    XLA_PYTHON_CLIENT_PREALLOCATE=false

# Compiled code is kept by processor model: on another model, the volume fills at the first start.
RUN python -c "from rmtjax.service.matrices import warm_up; warm_up()" \
    && rmtjax demo --plot /tmp/demo.png && rm /tmp/demo.png
VOLUME /cache

EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=90s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]

# It refuses to start without RMTJAX_TOKEN.
ENTRYPOINT ["rmtjax"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
