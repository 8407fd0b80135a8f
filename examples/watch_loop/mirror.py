"""The code under test: a list-and-watch loop that keeps a copy of a namespace's ConfigMaps."""

import threading

from kubernetes import client, config, watch
from urllib3.exceptions import HTTPError


class Mirror(threading.Thread):
    def __init__(self, kubeconfig, namespace="default", pause=0.05):
        super().__init__(daemon=True)
        self.data = {}
        self.stopping = threading.Event()
        self._kubeconfig = str(kubeconfig)
        self._namespace = namespace
        self._pause = pause

    def run(self):
        version = None
        while not self.stopping.wait(self._pause):
            try:
                with config.new_client_from_config(self._kubeconfig) as api:
                    lister = client.CoreV1Api(api).list_namespaced_config_map
                    version = self._follow(lister, version or self._relist(lister))
            except (client.ApiException, HTTPError):
                version = None

    def _relist(self, lister):
        # Replace the copy. A merge would keep what was deleted while nobody watched.
        listing = lister(self._namespace, _request_timeout=5)
        self.data = {item.metadata.name: item.data for item in listing.items}
        return listing.metadata.resource_version

    def _follow(self, lister, version):
        """The version to go on from. None after an empty watch, which may have expired unannounced."""
        # The server ends a quiet watch. The client's own timeout is for a server that has gone quiet.
        options = {"resource_version": version, "timeout_seconds": 3, "_request_timeout": 5}
        reached = None
        for event in filter(None, watch.Watch().stream(lister, self._namespace, **options)):
            item = event["object"]
            if event["type"] == "DELETED":
                self.data.pop(item.metadata.name, None)
            else:
                self.data[item.metadata.name] = item.data
            reached = item.metadata.resource_version
        return reached
