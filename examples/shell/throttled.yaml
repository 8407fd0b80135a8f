fault: respond
match: {verb: list, resource: configmaps}
status: 429
headers: {Retry-After: "1"}
times: 2
