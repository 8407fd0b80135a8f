import os
import shutil
import subprocess
from pathlib import Path


class KindCluster:
    """The cluster that KUBECONFIG names. It is already running, and outlives the suite."""

    def __init__(self, name, image=None):
        self.name = name
        self.kubeconfig_path = Path(os.environ["KUBECONFIG"])
        self.kubectl_path = shutil.which("kubectl")

    def create(self):
        pass

    def kubectl(self, *arguments):
        command = [self.kubectl_path, "--kubeconfig", self.kubeconfig_path, *arguments]
        return subprocess.check_output(command, text=True)
