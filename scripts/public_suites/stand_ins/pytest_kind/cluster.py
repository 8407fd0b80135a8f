import os
import re
import shutil
import subprocess
from pathlib import Path


class KindCluster:
    """The cluster that KUBECONFIG names. It is already running, and outlives the suite."""

    def __init__(self, name, image=None):
        self.name = name
        self.kubeconfig_path = Path.home() / f"{name}.kubeconfig"
        self.kubectl_path = shutil.which("kubectl")

    def create(self):
        """Copy the kubeconfig, and give its entries the name that kind would give them."""
        text = Path(os.environ["KUBECONFIG"]).read_text()
        self.kubeconfig_path.write_text(re.sub(r"(?m): kubejam$", f": kind-{self.name}", text))

    def kubectl(self, *arguments):
        command = [self.kubectl_path, "--kubeconfig", self.kubeconfig_path, *arguments]
        return subprocess.check_output(command, text=True)
