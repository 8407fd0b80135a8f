format: 1
summary: A restored etcd goes back in time, and controllers keep caches of objects that no longer exist.
upstream: https://github.com/kubernetes/kubernetes/issues/107457

settings:
  lost_writes: 50  # The objects that are created between the backup and the restore.
  bump: 0          # What the restore adds to the revision.

duration: 2m
clients:
  controller:
    count: 3
    watches: [{resource: configmaps, namespace: default}]

timeline:
  - {time: 10s, snapshot: backup, note: A backup is taken}
  - time: 15s
    note: Objects are created
    apply:
      count: $lost_writes
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: lost-%N%}}
  - {time: 40s, restore: backup, bump: $bump, note: The backup is restored}
  - time: 50s
    every: 10s
    note: Another object is created
    apply:
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: new-%N%}}

measures:
  stale_objects:
    label: Objects wrong in a cache, to the end
    stale: controller
    from: 80s
    statistic: min
    chart: Objects that are wrong in a controller's cache
    alarming: true
  stale_seconds:
    label: Time with a wrong cache
    stale: controller
    from: 40s
    statistic: seconds
  relists:
    label: Lists after the restore
    requests: {verb: list, resource: configmaps}
    from: 40s
    chart: Lists
    style: marks

verdict:
  incident:
    when: {stale_objects: {at_least: 1}}
    says: >
      The controllers resumed their watches from a revision that the restored store had not reached, so
      they got no error and no event, and made ${relists} lists. At least ${stale_objects} objects stayed
      wrong in their caches until the end.
  healthy:
    says: The controllers made ${relists} lists after the restore, and their caches were wrong for ${stale_seconds}.

variants:
  - name: plain
    differs: The revision goes back to that of the backup
    expect: incident
  - name: bump-revision
    differs: The restore raises the revision and marks the old ones as compacted
    expect: healthy
    set: {bump: 1000000000}
