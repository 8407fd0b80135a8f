"""Counts the requests in the apiserver's audit log, under whatever name they were made."""

import json
from collections import Counter
from datetime import datetime
from pathlib import Path


def requests():
    """The latest audit event of each request. The policy leaves out ours and the server's own."""
    lines = Path("audit.log").read_text().split("\n")[:-1]
    return list({event["auditID"]: event for event in map(json.loads, lines)}.values())


def received(event):
    return datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp()


def pair(event):
    target = event.get("objectRef", {})
    resource = "/".join(filter(None, (target.get("resource"), target.get("subresource"))))
    return f"{event['verb']} {resource or event['requestURI'].partition('?')[0]}"


def count(began, ends):
    """Return each phase's requests by verb and resource, and list them all in timeline.txt."""
    counts = {phase: Counter() for phase in ends}
    with Path("timeline.txt").open("w") as timeline:
        for event in sorted(requests(), key=received):
            if phase := next((phase for phase, end in ends.items() if received(event) < end), None):
                counts[phase][pair(event)] += 1
                code = event.get("responseStatus", {}).get("code", "-")
                reason = event.get("requestObject", {}).get("reason", "")
                request = f"{event['verb']:6} {event['requestURI']} {reason}".rstrip()
                print(f"{received(event) - began:7.2f} {phase:8} {code} {request}", file=timeline)
    return counts
