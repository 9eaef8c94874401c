# compose.yaml builds this, with the MLflow release that musfa's clients have.
FROM python:3.14-slim-trixie

COPY constraints.txt /tmp/
RUN pip install --no-cache-dir --constraint /tmp/constraints.txt \
    "mlflow[auth]" boto3 flask-wtf==1.3.0 psycopg2-binary==2.9.13 \
 && useradd --create-home --uid 1000 mlflow
USER 1000
WORKDIR /home/mlflow
