"""How a kubelet gets the ConfigMaps and Secrets that its pods refer to."""
