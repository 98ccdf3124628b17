# The image for pod.yaml. Copy build/weir into this folder first.
FROM scratch
COPY weir /usr/local/bin/weir
ENV PATH=/usr/local/bin
