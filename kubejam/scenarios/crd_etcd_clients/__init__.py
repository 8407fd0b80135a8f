"""kubernetes#111622: a connection to etcd for each version of each CRD."""
