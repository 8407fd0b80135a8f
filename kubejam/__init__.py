"""A Kubernetes apiserver and kubelet fleet, true down to the HTTP/2 frame.

Every pytest run imports this package for its plugin, so a name is imported only when it is used.
"""

TYPE_CHECKING = False  # As typing's, without the import.
if TYPE_CHECKING:
    from kubejam.cluster.cluster import Cluster
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'kubejam' has no attribute {name!r}")
        from kubejam.cluster import cluster

        return getattr(cluster, name)

    def __dir__():
        return [*globals(), *__all__]


__all__ = ["Cluster"]
