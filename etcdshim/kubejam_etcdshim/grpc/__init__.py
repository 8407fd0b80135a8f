"""etcd on the wire: gRPC over kubejam's own HTTP/2, at both ends."""
