"""Takes the place of `kubernetes_asyncio.e2e_test.base`, which the source distribution leaves out."""

import asyncio

from kubernetes_asyncio import client, config


def get_e2e_configuration():
    configuration = client.Configuration()
    asyncio.run(config.load_kube_config(client_configuration=configuration))
    return configuration
