"""The subresources that are served by calling a kubelet: logs, exec, attach, port-forward, proxy."""
