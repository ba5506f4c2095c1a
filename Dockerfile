FROM python:3.15-slim
RUN pip install --no-cache-dir uv && useradd --create-home uplift && install -d -o uplift /data
WORKDIR /app
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --no-install-project --no-cache
COPY README.md LICENSE ./
COPY uplift uplift
COPY db db
COPY flows flows
RUN uv sync --locked --no-dev --no-editable --no-cache
ENV PATH=/app/.venv/bin:$PATH UPLIFT_HOME=/data
USER uplift
WORKDIR /data
CMD ["uplift", "serve"]
