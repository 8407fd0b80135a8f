"""The code under test: an operator that checks each Greeting in a webhook, and copies it to a ConfigMap."""

import os

import kopf
from kubernetes import client


@kopf.on.startup()
def serve_the_webhook(settings, **_):
    settings.admission.managed = "greeter.example.com"
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1",
        certfile=os.environ["WEBHOOK_CERT"],
        pkeyfile=os.environ["WEBHOOK_KEY"],
        cafile=os.environ["WEBHOOK_CA"],
    )


@kopf.on.validate("greetings", operation="CREATE")
def be_polite(spec, **_):
    if spec["text"].isupper():
        raise kopf.AdmissionError("please do not shout")


@kopf.on.create("greetings", backoff=0.5)
def publish(namespace, spec, **_):
    configmap = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"text": spec["text"]}}
    kopf.adopt(configmap, forced=True, strict=True)
    with client.ApiClient() as api:
        client.CoreV1Api(api).create_namespaced_config_map(namespace, configmap)
