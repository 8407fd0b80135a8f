"""kubernetes#66312: cancelled Event watches use up the streams to etcd."""
