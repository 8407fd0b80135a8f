"""What the apiserver and a fleet of kubelets must agree on, so that the one can call the other."""

LOOPBACK = "127.0.0.1"
USUAL_PORT = 10250
"""A Node that reports this port has a real kubelet, or a kubelet that serves nothing."""
SERVER_NAME = "kubejam-kubelet"
"""The name in the kubelets' serving certificate."""
CLIENT_NAME = "kube-apiserver-kubelet-client"
"""The common name in the apiserver's client certificate, which the cluster's authority signs."""
NODE_HEADER = "kubejam-node"
"""One port serves a whole fleet, so each request names its node."""
TCP = "tcp"
"""The upgrade after which the connection leads to one port of a pod."""
