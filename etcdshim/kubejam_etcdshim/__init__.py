"""etcd v3 as Kubernetes uses it: an MVCC store, watches and leases. Private to kubejam."""
