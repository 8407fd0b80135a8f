import asyncio

from kubernetes_asyncio import client, config, watch


async def main():
    await config.load_kube_config()
    async with client.ApiClient() as api, watch.Watch() as watcher:
        core = client.CoreV1Api(api)
        assert len((await core.list_node()).items) == 2
        since = (await core.list_namespaced_secret("default")).metadata.resource_version
        await core.create_namespaced_secret("default", {"metadata": {"name": "a"}})
        await core.patch_namespaced_secret("a", "default", {"stringData": {"k": "v"}})
        await core.delete_namespaced_secret("a", "default")
        events = watcher.stream(
            core.list_namespaced_secret, "default", resource_version=since, timeout_seconds=1
        )
        assert [event["type"] async for event in events] == ["ADDED", "MODIFIED", "DELETED"]


asyncio.run(main())
