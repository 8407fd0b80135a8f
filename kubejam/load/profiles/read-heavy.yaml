format: 1
description: Many gets, three kinds of list and a few writes, beside 200 watches.
ramp: 5s
duration: 30s
arrivals: poisson
connections: 4
objects:
  - {resource: configmaps, count: 500, size: 1Ki}
requests:
  - {verb: get, resource: configmaps, rate: 200}
  - {verb: get, resource: configmaps, rate: 100, cached: true}
  - {verb: list, resource: configmaps, rate: 2, cached: true}
  - {verb: list, resource: configmaps, rate: 1}
  - {verb: list, resource: configmaps, rate: 1, page_size: 100}
  - {verb: patch, resource: configmaps, rate: 10}
watches:
  - {resource: configmaps, count: 200, scope: object}
