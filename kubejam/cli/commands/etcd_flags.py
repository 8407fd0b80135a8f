"""The `--etcd-*` flags of `kubejam serve`."""

from collections.abc import Mapping
from typing import Any

from click import Choice, Option

from kubejam.cli.commands.options import COUNT, DURATION, PEM
from kubejam_apiserver.storage.settings import EtcdSettings, Sharing, WatchStreams
from kubejam_base.errors import BadInput

ETCD_FLAGS = (
    Option(["--etcd-servers"], multiple=True, metavar="URL", help="Keep the data here. Comma-separated."),
    Option(["--etcd-loopback"], is_flag=True, help="Reach the built-in etcd over gRPC on loopback."),
    Option(["--etcd-cafile"], type=PEM, metavar="FILE", help="The CA of etcd's certificate."),
    Option(["--etcd-certfile"], type=PEM, metavar="FILE", help="A client certificate."),
    Option(["--etcd-keyfile"], type=PEM, metavar="FILE", help="Its key."),
    Option(["--etcd-prefix"], default="/kubejam", metavar="P", help="What every key starts with."),
    Option(
        ["--etcd-compaction-interval"], type=DURATION, default="5m", metavar="D", help="0 never compacts."
    ),
    Option(
        ["--etcd-clients"],
        type=Choice([each.value for each in Sharing]),
        default=Sharing.PER_VERSION.value,
        help="A connection for each resource version, one for all CRDs, or one in all.",
    ),
    Option(
        ["--etcd-watch-streams"],
        type=Choice([each.value for each in WatchStreams]),
        default=WatchStreams.SHARED.value,
        help="Whether a client's watches share one gRPC stream.",
    ),
    Option(["--etcd-max-streams"], type=COUNT, default=0, metavar="N", help="On each. 0 leaves it to etcd."),
)


def etcd_settings(given: Mapping[str, Any]) -> EtcdSettings:
    certificate = given["etcd_certfile"]
    key = given["etcd_keyfile"]
    if (certificate is None) != (key is None):
        raise BadInput("--etcd-certfile and --etcd-keyfile go together")
    return EtcdSettings(
        servers=tuple(url.strip() for urls in given["etcd_servers"] for url in urls.split(",")),
        loopback=given["etcd_loopback"],
        ca=given["etcd_cafile"],
        identity="" if key is None else f"{certificate}\n{key}",
        prefix="/" + given["etcd_prefix"].strip("/"),
        clients=Sharing(given["etcd_clients"]),
        watch_streams=WatchStreams(given["etcd_watch_streams"]),
        max_streams=given["etcd_max_streams"],
        compaction_interval=given["etcd_compaction_interval"],
    )
