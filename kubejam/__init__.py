"""A Kubernetes apiserver and kubelet fleet, true down to the HTTP/2 frame.

Every pytest run imports this package for its plugin, so a name is imported only when it is used.
"""

TYPE_CHECKING = False  # As typing's, without the import.
if TYPE_CHECKING:
    from kubejam.cluster.cluster import Cluster
    from kubejam.errors import ApiError, NotEmulatedWarning
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'kubejam' has no attribute {name!r}")
        from importlib import import_module

        return getattr(
            import_module("kubejam.cluster.cluster" if name == "Cluster" else "kubejam.errors"), name
        )

    def __dir__():
        return [*globals(), *__all__]


__all__ = ["ApiError", "Cluster", "NotEmulatedWarning"]
