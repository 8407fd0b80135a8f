"""A Kubernetes apiserver and kubelet fleet, true down to the HTTP/2 frame."""
