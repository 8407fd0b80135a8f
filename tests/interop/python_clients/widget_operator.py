import kopf


@kopf.on.create("example.com", "v1", "widgets")
@kopf.on.update("example.com", "v1", "widgets")
def mirror_size(body, spec, patch, **_):
    kopf.info(body, reason="Mirrored", message="the size is in the status")
    patch.status["size"] = spec["size"]


@kopf.on.delete("example.com", "v1", "widgets")
def say_goodbye(name, logger, **_):
    logger.info(f"goodbye to {name}")
