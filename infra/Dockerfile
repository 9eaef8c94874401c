# Every node of a Ray cluster runs this. From the repository root: docker build -f infra/Dockerfile .
# torch's wheels bring CUDA with them, and the host brings the driver.
FROM python:3.14-slim-trixie

# `ray up` needs rsync and ssh, KubeRay's probes need wget, and Triton compiles with gcc.
RUN apt-get update \
 && apt-get install -y --no-install-recommends gcc libc6-dev openssh-client rsync wget \
 && rm -rf /var/lib/apt/lists/*

# No virtual environment: Ray starts login shells, which reset PATH.
# The dependencies come first, so that an edit to the code does not rebuild their gigabytes.
WORKDIR /src
COPY pyproject.toml constraints.txt ./
RUN python -c "import tomllib as t; print(*t.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" >/tmp/needs.txt \
 && pip install --no-cache-dir --constraint constraints.txt --requirement /tmp/needs.txt
COPY . .
RUN pip install --no-cache-dir --no-deps .

# 1000 is also the id of an EC2 host's `ubuntu`, who owns the token file that `ray up` mounts.
RUN useradd --create-home --uid 1000 musfa
USER 1000
ENV HOME=/home/musfa
WORKDIR /home/musfa
# Without this file, a head asks three clouds' metadata addresses where it is.
RUN mkdir .ray && echo '{}' >ray_bootstrap_config.yaml

ENV RAY_AUTH_MODE=token
ENV RAY_USAGE_STATS_ENABLED=0
ENV RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
ENV MLFLOW_DISABLE_TELEMETRY=true
ENV DO_NOT_TRACK=true
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

# No ENTRYPOINT: `ray up` starts the container with `bash` as its command.
CMD ["musfa", "--help"]
