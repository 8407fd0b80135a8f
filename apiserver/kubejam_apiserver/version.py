"""The Kubernetes release that the server emulates, as `/version` reports it."""

VERSION = {
    "major": "1",
    "minor": "34",
    "gitVersion": "v1.34.3+kubejam",
    "gitCommit": "",
    "gitTreeState": "",
    "buildDate": "1970-01-01T00:00:00Z",
    "goVersion": "",
    "compiler": "",
    "platform": "linux/amd64",
}
