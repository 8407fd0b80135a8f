"""The kubelet's own API, through which the apiserver reaches logs, exec, attach and the ports of pods."""
